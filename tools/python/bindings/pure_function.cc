#include "tools/python/bindings/pure_function.h"

#include <functional>

#include "compiler/builder/builder.h"
#include "compiler/ir/axis_map.h"
#include "compiler/ir/rewrite.h"
#include "compiler/ops/checks.h"
#include "support/error.h"

namespace lmc::python {
namespace {

using Named = std::map<std::string, Value>;

struct Ports {
  Named inputs;
  Named outputs;
};

/// Declares the inputs that hold the stacks, and returns each member's part.
Named take_stacks(EntryPoint& entry, const Module& model, const Stacks& stacks, Named& inputs) {
  Named parts;
  for (const auto& [name, members] : stacks) {
    const Type& type = model.global(members.at(0)).type;
    inputs[name] = entry.input(name, {type.dtype, joined({std::ssize(members)}, type.shape)});
    for (int64_t index = 0; const std::string& member : members) {
      parts[member] = reshape(slice(inputs[name], 0, index++, 1), type.shape);
    }
  }
  return parts;
}

Value stack(const std::vector<std::string>& members, const Named& globals) {
  Values parts;
  for (const std::string& member : members) {
    const Value part = globals.at(member);
    parts.push_back(reshape(part, joined({1}, part.shape())));
  }
  return concat(parts, 0);
}

Ports repeat_without_globals(EntryPoint& entry, const Module& model, const Function& function,
                             const Stacks& stacks) {
  Ports ports;
  ValueMap map;
  const auto take = [&](const std::string& name, const Type& type) {
    return ports.inputs[name] = entry.input(name, type);
  };
  for (Value argument : function.body.arguments()) {
    map[argument] = take(argument.name(), argument.type());
  }
  Named first = take_stacks(entry, model, stacks, ports.inputs);
  Named last = first;
  for (const Node& node : function.body.nodes) {
    if (node.is(kLoad)) {
      Value& global = first[node.text("global")];
      if (!global) global = take(node.text("global"), node.result().type());
      map[node.result()] = global;
    } else if (node.is(kStore)) {
      if (model.global(node.text("global")).kind == Global::Kind::kParameter) {
        throw Error("a cell cannot update the parameter {}, which is not lmc's",
                    node.text("global"));
      }
      last[node.text("global")] = lookup(map, node.operand(0));
    } else {
      clone(node, map);
    }
  }
  for (const auto& [name, members] : stacks) ports.outputs[name + ".next"] = stack(members, last);
  for (size_t i = 0; i < function.output_names.size(); ++i) {
    ports.outputs[function.output_names[i]] = lookup(map, function.body.yields[i]);
  }
  return ports;
}

Module rebuild(const Module& model, const std::string& name, const Stacks& stacks,
               const std::function<void(EntryPoint&, const Ports&)>& finish) {
  Builder builder(Module{.dimensions = model.dimensions});
  builder.entry_point(name, [&](EntryPoint& entry) {
    finish(entry, repeat_without_globals(entry, model, model.function(name), stacks));
  });
  return builder.finish();
}

Value find_port(const Named& ports, const std::string& name) {
  if (!ports.contains(name)) throw Error("there is no tensor '{}' to differentiate", name);
  return ports.at(name);
}

}  // namespace

Module pure_function(const Module& model, const std::string& entry, const Stacks& stacks) {
  return rebuild(model, entry, stacks, [](EntryPoint& pure, const Ports& ports) {
    for (const auto& [name, value] : ports.outputs) pure.output(name, value);
  });
}

Module gradient_function(const Module& model, const std::string& entry, const Stacks& stacks,
                         const std::vector<std::string>& outputs,
                         const std::vector<std::string>& inputs) {
  return rebuild(model, entry, stacks, [&](EntryPoint& backward, const Ports& ports) {
    Value product;
    for (const std::string& name : outputs) {
      const Value output = find_port(ports.outputs, name);
      const Value term = sum(output * backward.input(name + ".cotangent", output.type()));
      product = product ? product + term : term;
    }
    Values wanted;
    for (const std::string& name : inputs) wanted.push_back(find_port(ports.inputs, name));
    const Values gradients = gradient(product, wanted);
    for (size_t i = 0; i < inputs.size(); ++i) {
      backward.output(inputs[i] + ".gradient", gradients[i]);
    }
  });
}

std::vector<std::string> input_names(const Module& model, const std::string& entry) {
  std::vector<std::string> names;
  for (Value input : model.function(entry).body.arguments()) names.push_back(input.name());
  return names;
}

bool has_indices(Module& model) {
  bool found = false;
  for (Function& function : model.functions) {
    walk(function.body,
         [&](const Node& node) { found |= has_axis(node, AxisUse::Kind::kIndexed); });
  }
  return found;
}

}  // namespace lmc::python
