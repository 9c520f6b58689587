#include <algorithm>
#include <unordered_map>

#include "compiler/formats/notes_text.h"
#include "compiler/formats/text.h"
#include "compiler/ir/names.h"
#include "compiler/ops/scan.h"
#include "support/error.h"

namespace lmc {
namespace {

using Strings = std::vector<std::string>;

// A bare number would read as a value with no name.
std::string spell(std::string_view name) {
  const bool is_plain =
      std::ranges::all_of(name, is_plain_character) && !std::ranges::all_of(name, is_digit);
  return is_plain ? std::string(name) : quote(name);
}

// The shortest text that reads back as the same number, and never as an integer.
std::string spell(double number) {
  const std::string text = strf("{}", number);
  return text.find_first_not_of("-0123456789") == std::string::npos ? text + ".0" : text;
}

struct AttributeSpeller {
  std::string operator()(int64_t integer) const { return std::to_string(integer); }
  std::string operator()(double number) const { return spell(number); }
  std::string operator()(const std::string& text) const { return quote(text); }
  std::string operator()(const Axes& axes) const { return strf("[{}]", join(axes, ",")); }
  std::string operator()(const Dim& dim) const { return to_string(dim); }
  std::string operator()(const std::vector<double>& numbers) const {
    Strings words(numbers.size());
    std::ranges::transform(numbers, words.begin(), *this);
    return strf("[{}]", join(words, ","));
  }
};

std::string print_attributes(Attributes attributes, const Notes& notes) {
  attributes.merge(to_attributes(notes));
  std::string text;
  for (const auto& [name, value] : attributes) {
    text += strf(" {}={}", name, std::visit(AttributeSpeller(), value));
  }
  return text;
}

std::string print_fill(const Fill& fill) {
  switch (fill.kind) {
    case Fill::Kind::kConstant:
      return fill.a == 0 ? "" : strf(" = constant({})", fill.a);
    case Fill::Kind::kUniform:
      return strf(" = uniform({}, {})", fill.a, fill.b);
    case Fill::Kind::kNormal:
      return strf(" = normal({}, {})", fill.a, fill.b);
    case Fill::Kind::kSeed:
      return " = seed";
  }
  throw InternalError("unknown kind of fill");
}

// " keyword(first, second)", or nothing for no items.
std::string clause(std::string_view keyword, std::span<const std::string> items) {
  return items.empty() ? "" : strf(" {}({})", keyword, join(items, ", "));
}

std::string spaced_list(const Strings& items) {
  return items.empty() ? "" : " " + join(items, ", ");
}

class FunctionPrinter {
 public:
  std::string print(const Function& function) {
    Strings arguments;
    for (Value argument : function.body.arguments()) {
      arguments.push_back(strf("{}: {}", define(argument), argument.type()));
    }
    text_ = strf("func @{}({}) {{\n", spell(function.name), join(arguments, ", "));
    print_nodes(function.body, 1);

    Strings outputs = uses(function.body.yields);
    for (size_t i = 0; i < outputs.size(); ++i) {
      const std::string& name = function.output_names.at(i);
      if (name != function.body.yields[i].name()) outputs[i] = spell(name) + " = " + outputs[i];
    }
    line(1, "return" + spaced_list(outputs));
    return text_ + "}\n";
  }

 private:
  void line(size_t depth, const std::string& content) {
    text_ += std::string(2 * depth, ' ') + content + "\n";
  }

  const std::string& define(Value value) {
    const int earlier = name_counts_[value.name()]++;
    if (value.name().empty()) return spellings_[value] = strf("%{}", earlier);
    return spellings_[value] = "%" + spell(value.name()) + (earlier ? strf("#{}", earlier) : "");
  }

  // A module that a pass broke must still print.
  Strings uses(const Values& values) const {
    Strings spelled;
    for (Value value : values) {
      const auto found = spellings_.find(value);
      spelled.push_back(found == spellings_.end() ? "<undefined>" : found->second);
    }
    return spelled;
  }

  void print_nodes(const Region& region, size_t depth) {
    for (const Node& node : region.nodes) {
      Strings results;
      for (Value result : node.results()) results.push_back(define(result));
      std::string head = results.empty() ? "" : join(results, ", ") + " = ";
      head += node.op_name();
      if (node.is(kScan)) {
        print_scan(node, head, depth);
      } else {
        line(depth, head + operands_and_types(node));
      }
    }
  }

  std::string operands_and_types(const Node& node) const {
    Strings operands = uses(node.operands);
    Attributes attributes = node.attributes;
    if (node.has("global") && std::holds_alternative<std::string>(attributes["global"])) {
      operands.insert(operands.begin(), "@" + spell(node.text("global")));
      attributes.erase("global");
    }
    Strings types;
    for (Value result : node.results()) types.push_back(to_string(result.type()));
    return spaced_list(operands) + print_attributes(attributes, node.notes) +
           (types.empty() ? "" : " :") + spaced_list(types);
  }

  void print_scan(const Node& node, const std::string& head, size_t depth) {
    const size_t carries = node.integer("carries");
    const auto clauses = [carries](std::span<const std::string> items, std::string_view rest) {
      return clause("carry", items.first(carries)) + clause(rest, items.subspan(carries));
    };
    Strings bindings = uses(node.operands);
    for (Value argument : node.body->arguments()) {
      bindings.at(argument.index()).insert(0, define(argument) + " = ");
    }

    // Leave out what the clauses already say.
    Attributes attributes = node.attributes;
    attributes.erase("carries");
    if (bindings.size() > carries) attributes.erase("steps");
    if (node.integer("reverse") == 0) attributes.erase("reverse");

    line(depth, head + clauses(bindings, "over") + print_attributes(attributes, node.notes) + " {");
    print_nodes(*node.body, depth + 1);
    line(depth + 1, "yield" + clauses(uses(node.body->yields), "emit"));
    line(depth, "}");
  }

  std::string text_;
  std::unordered_map<Value, std::string> spellings_;
  std::unordered_map<std::string, int> name_counts_;
};

}  // namespace

std::string print(const Module& module) {
  std::string dimensions;
  for (const auto& [name, extent] : module.dimensions) {
    dimensions += strf("dim {} = {}\n", name, extent);
  }
  std::string properties;
  for (const auto& [name, value] : module.properties) {
    properties += strf("property {} = {}\n", spell(name), quote(value));
  }
  std::string globals;
  for (const Global& global : module.globals) {
    globals += strf("{} @{} : {}{}\n", global.kind, spell(global.name), global.type,
                    print_fill(global.fill));
  }
  Strings sections{dimensions, properties, globals};
  std::erase(sections, "");
  for (const Function& function : module.functions) {
    sections.push_back(FunctionPrinter().print(function));
  }
  return join(sections, "\n");
}

}  // namespace lmc
