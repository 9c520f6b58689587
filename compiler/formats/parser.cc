#include <algorithm>
#include <unordered_map>

#include "compiler/analysis/verify.h"
#include "compiler/formats/lexer.h"
#include "compiler/formats/notes_text.h"
#include "compiler/formats/text.h"
#include "compiler/ir/division.h"
#include "compiler/ir/names.h"
#include "compiler/ir/rewrite.h"
#include "compiler/ops/scan.h"
#include "support/error.h"

namespace lmc {
namespace {

// One or more, with commas between.
template <class ParseItem>
void parse_list(Lexer& lexer, const ParseItem& parse_item) {
  do {
    parse_item();
  } while (lexer.accept(','));
}

// Any number, between brackets.
template <class ParseItem>
void parse_list(Lexer& lexer, char open, char close, const ParseItem& parse_item) {
  lexer.expect(open);
  if (lexer.accept(close)) return;
  parse_list(lexer, parse_item);
  lexer.expect(close);
}

template <class Map, class Item>
void insert_once(Map& map, std::string_view kind, const std::string& name, Item item) {
  if (!map.emplace(name, std::move(item)).second) {
    throw Error("the {} {} is given twice", kind, quote(name));
  }
}

Dim parse_dim(Lexer& lexer, int depth = 0);

Dim parse_factor(Lexer& lexer, int depth) {
  constexpr int kDeepestQuotient = 32;
  if (is_digit(lexer.peek())) return lexer.integer();
  const std::string name = lexer.identifier("an extent");
  if (name != Quotient::kName || !lexer.accept('(')) return Dim::symbol(name);
  if (depth == kDeepestQuotient) throw Error("a symbolic extent has too many divisions");
  const Dim dividend = parse_dim(lexer, depth + 1);
  lexer.expect(',');
  const int64_t divisor = lexer.integer();
  lexer.expect(')');
  return floor_div(dividend, divisor);
}

Dim parse_term(Lexer& lexer, int depth) {
  Dim term = parse_factor(lexer, depth);
  while (lexer.accept('*')) term = term * parse_factor(lexer, depth);
  return term;
}

Dim parse_dim(Lexer& lexer, int depth) {
  Dim dim = lexer.peek() == '-' ? Dim(0) : parse_term(lexer, depth);
  while (true) {
    if (lexer.accept('+')) {
      dim = dim + parse_term(lexer, depth);
    } else if (lexer.accept('-')) {
      dim = dim - parse_term(lexer, depth);
    } else {
      return dim;
    }
  }
}

Type parse_type(Lexer& lexer) {
  Type type{parse_dtype(lexer.identifier("a type")), {}};
  parse_list(lexer, '[', ']', [&] {
    if (type.rank() == kMaxRank) throw Error("a type has at most {} axes", kMaxRank);
    type.shape.push_back(parse_dim(lexer));
  });
  return type;
}

// A list holds integers, unless one of its numbers is written as none.
Attribute parse_numbers(Lexer& lexer) {
  Axes integers;
  std::vector<double> numbers;
  parse_list(lexer, '[', ']', [&] {
    const std::optional<double> fraction = lexer.accept_fraction();
    numbers.push_back(fraction ? *fraction
                               : static_cast<double>(integers.emplace_back(lexer.integer())));
  });
  return integers.size() == numbers.size() ? Attribute(integers) : Attribute(numbers);
}

Attribute parse_attribute(Lexer& lexer) {
  if (lexer.peek() == '"') return lexer.quoted();
  if (lexer.peek() == '[') return parse_numbers(lexer);
  if (const std::optional<double> number = lexer.accept_fraction()) return *number;
  return to_attribute(parse_dim(lexer));
}

void parse_attributes(Lexer& lexer, Attributes& attributes) {
  while (lexer.at_assignment()) {
    const std::string name = lexer.identifier("an attribute");
    lexer.expect('=');
    insert_once(attributes, "attribute", name, parse_attribute(lexer));
  }
}

std::string parse_symbol(Lexer& lexer) {
  lexer.expect('@');
  return lexer.name("a name");
}

Fill parse_fill(Lexer& lexer) {
  if (lexer.accept("seed")) return {Fill::Kind::kSeed};
  Fill fill;
  if (lexer.accept("uniform")) {
    fill.kind = Fill::Kind::kUniform;
  } else if (lexer.accept("normal")) {
    fill.kind = Fill::Kind::kNormal;
  } else if (!lexer.accept("constant")) {
    lexer.fail("constant, uniform, normal or seed");
  }
  lexer.expect('(');
  if (fill.kind == Fill::Kind::kConstant) {
    fill = Fill::constant(lexer.number());
  } else {
    fill.a = lexer.number().nearest();
    lexer.expect(',');
    fill.b = lexer.number().nearest();
  }
  lexer.expect(')');
  return fill;
}

Global parse_global(Lexer& lexer) {
  using enum Global::Kind;
  for (const Global::Kind kind : {kParameter, kState, kDerived}) {
    if (!lexer.accept(to_string(kind))) continue;
    Global global{.name = parse_symbol(lexer), .kind = kind};
    lexer.expect(':');
    global.type = parse_type(lexer);
    if (lexer.accept('=')) global.fill = parse_fill(lexer);
    return global;
  }
  lexer.fail("dim, property, parameter, state or func");
}

// A value as the text refers to it.
struct Label {
  std::string name;  // empty for a numbered value
  std::string spelling;
  size_t position;
};

Label parse_label(Lexer& lexer) {
  Label label{.position = lexer.position()};
  lexer.expect('%');
  const bool is_quoted = lexer.peek() == '"';
  const std::string word = lexer.name("a value's name");
  if (is_quoted || !std::ranges::all_of(word, is_digit)) label.name = word;
  label.spelling = is_quoted ? quote(word) : word;
  if (lexer.accept('#')) label.spelling += strf("#{}", lexer.integer());
  return label;
}

class FunctionParser {
 public:
  /// Adds to `ops`, the count for the whole module.
  FunctionParser(Lexer& lexer, int64_t& ops) : lexer_(lexer), ops_(ops) {}

  void parse(Function& function) {
    function.name = parse_symbol(lexer_);
    parse_list(lexer_, '(', ')', [&] {
      const Label label = parse_label(lexer_);
      lexer_.expect(':');
      define(label, function.body.add_argument(parse_type(lexer_)));
    });
    parse_nodes(function.body, "return", 0);
    if (lexer_.peek() != '}') parse_list(lexer_, [&] { parse_output(function); });
    lexer_.expect('}');
  }

 private:
  void define(const Label& label, Value value) {
    lexer_.blame(label.position);
    if (!scope_.emplace(label.spelling, value.named(label.name)).second) {
      throw Error("%{} is already defined", label.spelling);
    }
    definition_order_.push_back(label.spelling);
  }

  Value resolve(const Label& label) {
    const auto found = scope_.find(label.spelling);
    lexer_.blame(label.position);
    if (found == scope_.end()) throw Error("%{} is not defined at this point", label.spelling);
    return found->second;
  }

  Value parse_use() { return resolve(parse_label(lexer_)); }

  void parse_output(Function& function) {
    std::string name;
    if (lexer_.peek() != '%') {
      name = lexer_.name("an output");
      lexer_.expect('=');
    }
    const Label label = parse_label(lexer_);
    function.body.yields.push_back(resolve(label));
    if (name.empty()) name = label.name.empty() ? label.spelling : label.name;
    function.output_names.push_back(name);
  }

  // From the opening brace to the terminator's keyword.
  void parse_nodes(Region& region, std::string_view terminator, int depth) {
    lexer_.expect('{');
    const InsertionPoint inside(region);
    while (!lexer_.accept(terminator)) {
      if (lexer_.peek() == '}' || lexer_.at_end()) lexer_.fail(terminator);
      parse_node(depth);
    }
  }

  void parse_node(int depth) {
    verify_size(++ops_, /*globals=*/0);
    std::vector<Label> labels;
    if (lexer_.peek() == '%') {
      parse_list(lexer_, [&] { labels.push_back(parse_label(lexer_)); });
      lexer_.expect('=');
    }
    const size_t position = lexer_.position();
    const std::string name = lexer_.identifier("an op");
    const OpDef* op = find_op(name);
    if (!op) throw Error("unknown op '{}'", name);

    const Node& node = op == &kScan ? parse_scan(position, depth + 1) : parse_op(*op, position);
    if (node.results().size() != labels.size()) {
      lexer_.blame(position);
      throw Error("{}: gives {} results, not {}", name, node.results().size(), labels.size());
    }
    for (Value result : node.results()) define(labels[result.index()], result);
  }

  // Types may be left out where the op infers them.
  Node& parse_op(const OpDef& op, size_t position) {
    Values operands;
    Attributes attributes;
    if (lexer_.peek() == '%' || lexer_.peek() == '@') {
      parse_list(lexer_, [&] {
        if (lexer_.peek() != '@') return operands.push_back(parse_use());
        insert_once(attributes, "attribute", "global", parse_symbol(lexer_));
      });
    }
    parse_attributes(lexer_, attributes);
    std::vector<Type> types;
    if (lexer_.accept(':')) parse_list(lexer_, [&] { types.push_back(parse_type(lexer_)); });

    lexer_.blame(position);
    Node& node = create(op, std::move(operands), std::move(attributes),
                        types.empty() ? std::nullopt : std::optional(types[0]));
    take_notes(node);
    std::vector<Type> inferred;
    for (Value result : node.results()) inferred.push_back(result.type());
    if (!types.empty() && types != inferred) {
      throw Error("{}: gives {}, not {}", node, inferred.empty() ? "nothing" : join(inferred, ", "),
                  join(types, ", "));
    }
    return node;
  }

  Node& parse_scan(size_t position, int depth) {
    if (depth > kMaxScanDepth) throw Error("scans nest more than {} deep", kMaxScanDepth);
    Node& node = Scan::create(0, false).node();
    const size_t outer_values = definition_order_.size();
    parse_scan_head(node);
    parse_nodes(*node.body, "yield", depth);
    parse_yields(node);
    for (; definition_order_.size() > outer_values; definition_order_.pop_back()) {
      scope_.erase(definition_order_.back());
    }
    lexer_.blame(position);
    for (Type& type : kScan.infer(node)) node.insert_result(node.results().size(), std::move(type));
    return node;
  }

  void parse_scan_head(Node& node) {
    std::vector<Label> labels;
    const auto parse_binding = [&] {
      labels.push_back(parse_label(lexer_));
      lexer_.expect('=');
      node.operands.push_back(parse_use());
    };
    if (lexer_.accept("carry")) parse_list(lexer_, '(', ')', parse_binding);
    const size_t carries = labels.size();
    if (lexer_.accept("over")) parse_list(lexer_, '(', ')', parse_binding);

    node.attributes = {{"carries", static_cast<int64_t>(carries)}};
    parse_attributes(lexer_, node.attributes);
    take_notes(node);
    node.attributes.emplace("reverse", int64_t{0});
    for (size_t i = 0; i < labels.size(); ++i) {
      Type type = node.operand(i).type();
      if (i >= carries) {
        lexer_.blame(labels[i].position);
        if (type.rank() == 0) throw Error("scan: {} has no axis to run over", node.operand(i));
        node.attributes.emplace("steps", to_attribute(type.shape.front()));
        type.shape.erase(type.shape.begin());
      }
      define(labels[i], node.body->add_argument(std::move(type)));
    }
  }

  void parse_yields(Node& node) {
    Values& yields = node.body->yields;
    const auto parse_yield = [&] { yields.push_back(parse_use()); };
    const size_t position = lexer_.position();
    if (lexer_.accept("carry")) parse_list(lexer_, '(', ')', parse_yield);
    if (std::ssize(yields) != node.integer("carries")) {
      lexer_.blame(position);
      throw Error("scan: has {} carries, but yields {}", node.integer("carries"), yields.size());
    }
    if (lexer_.accept("emit")) parse_list(lexer_, '(', ')', parse_yield);
    lexer_.expect('}');
  }

  Lexer& lexer_;
  int64_t& ops_;
  std::unordered_map<std::string, Value> scope_;
  std::vector<std::string> definition_order_;
};

void parse_declaration(Lexer& lexer, Module& module, int64_t& ops) {
  if (lexer.accept("func")) {
    FunctionParser(lexer, ops).parse(module.functions.emplace_back());
  } else if (lexer.accept("dim")) {
    const std::string name = lexer.identifier("a dimension's name");
    lexer.expect('=');
    insert_once(module.dimensions, "dimension", name, lexer.integer());
  } else if (lexer.accept("property")) {
    const std::string name = lexer.name("a property's name");
    lexer.expect('=');
    insert_once(module.properties, "property", name, lexer.quoted());
  } else {
    module.globals.push_back(parse_global(lexer));
    verify_size(ops, std::ssize(module.globals));
  }
}

}  // namespace

Module parse(std::string_view text, std::string_view origin) {
  Module module;
  if (constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";
      text.starts_with(kByteOrderMark)) {
    text.remove_prefix(kByteOrderMark.size());
  }
  Lexer lexer(text);
  int64_t ops = 0;
  try {
    while (!lexer.at_end()) parse_declaration(lexer, module, ops);
  } catch (const Error& error) {
    throw Error("{}:{}: {}", origin, lexer.location(), error.what());
  }
  try {
    verify(module);
  } catch (const Error& error) {
    throw Error("{}: {}", origin, error.what());
  }
  return module;
}

}  // namespace lmc
