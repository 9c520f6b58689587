#include "tools/python/bindings/pure_function.h"

#include <algorithm>
#include "compiler/builder/builder.h"
#include "compiler/formats/model_file.h"
#include "compiler/ir/rewrite.h"
#include "compiler/ops/checks.h"
#include "compiler/passes/prepare/bind_dimensions.h"
#include "support/error.h"

namespace lmc::python {
namespace {

using Named = std::map<std::string, Value>;

/// Declares the inputs that hold the stacks, and returns each member's part.
Named take_stacks(EntryPoint& entry, const Module& model, const Stacks& stacks) {
  Named parts;
  for (const auto& [name, members] : stacks) {
    const Type& type = model.global(members.at(0)).type;
    const Value whole = entry.input(name, {type.dtype, joined({std::ssize(members)}, type.shape)});
    for (int64_t index = 0; const std::string& member : members) {
      parts[member] = reshape(slice(whole, 0, index++, 1), type.shape);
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

void repeat_without_globals(EntryPoint& entry, const Module& model, const Function& function,
                            const Stacks& stacks, std::optional<DType> floats) {
  ValueMap map;
  for (Value argument : function.body.arguments()) {
    map[argument] = entry.input(argument.name(), argument.type());
  }
  Named first = take_stacks(entry, model, stacks);
  Named last = first;
  first["random.counter"] = zeros({DType::kI64, {}});
  for (const Global& global : model.globals) {
    if (global.kind == Global::Kind::kParameter)
      first[global.name] = entry.input(global.name, global.type);
  }
  for (const Node& node : function.body.nodes) {
    if (node.is(kLoad)) {
      Value& global = first[node.text("global")];
      if (!global) global = entry.input(node.text("global"), node.result().type());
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
  const auto output = [&](const std::string& name, Value y) {
    entry.output(name, floats && y.type().is_float() ? cast(y, *floats) : y);
  };
  for (size_t i = 0; i < function.output_names.size(); ++i)
    output(function.output_names[i], lookup(map, function.body.yields[i]));
  for (const auto& [name, members] : stacks) output(name + ".next", stack(members, last));
}

const Function& only_function(const Module& model) {
  if (model.functions.empty()) throw Error("the model has no entry point");
  return model.functions.front();
}

}  // namespace

Module pure_function(const Module& model, const std::string& entry, const Stacks& stacks,
                     std::optional<DType> floats) {
  Builder builder(Module{.dimensions = model.dimensions, .properties = model.properties});
  builder.entry_point(entry, [&](EntryPoint& pure) {
    repeat_without_globals(pure, model, model.function(entry), stacks, floats);
  });
  return builder.finish();
}

Ports inputs_of(const Module& model) {
  Ports ports;
  for (Value input : only_function(model).body.arguments())
    ports.emplace_back(input.name(), input.type());
  return ports;
}

Ports outputs_of(const Module& model) {
  const Function& function = only_function(model);
  Ports ports;
  for (size_t i = 0; i < function.output_names.size(); ++i)
    ports.emplace_back(function.output_names[i], function.body.yields[i].type());
  return ports;
}

Values inline_function(const Module& model, const Values& inputs) {
  const Region& body = only_function(model).body;
  if (!std::ranges::equal(inputs, body.arguments(), {}, &Value::type, &Value::type))
    throw Error("the inputs do not have the function's types");
  ValueMap map;
  for (Value argument : body.arguments()) map[argument] = inputs[argument.index()];
  for (const Node& node : body.nodes) clone(node, map);
  Values outputs;
  for (Value yielded : body.yields) outputs.push_back(lookup(map, yielded));
  return outputs;
}

Module with_dimensions(const Module& model, const Bindings& dimensions) {
  Module copy = read_model(write_model(model), "the model");
  bind_dimensions(copy, dimensions);
  return copy;
}

}  // namespace lmc::python
