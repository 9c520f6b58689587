#include "tools/compiling/model/value_dimensions.h"

#include <algorithm>
#include <string_view>

#include "compiler/ir/rewrite.h"
#include "compiler/passes/prepare/bind_dimensions.h"
#include "runtime/core/dtype.h"
#include "support/error.h"
#include "tools/reference/interpreter.h"

namespace lmc {
namespace {

constexpr std::string_view kEnding = ".dimensions";
constexpr double kMaxExtent = 0x1p48;
const Type kCondition{DType::kBool, {}};

Elements elements_of(Value input, const Function& function,
                     const std::vector<runtime::StoredTensor>& inputs) {
  const runtime::StoredTensor* tensor = find_tensor(inputs, input.name());
  if (tensor == nullptr) {
    throw Error("@{} takes '{}', which is no input of its entry point", function.name,
                input.name());
  }
  if (tensor->shape != input.type().extents()) {
    throw Error("'{}' is {}, but @{} takes {}", input.name(),
                runtime::type_text(tensor->dtype, tensor->shape), function.name, input.type());
  }
  Elements elements(tensor->data.size() / runtime::size_of(tensor->dtype));
  runtime::convert(tensor->data.data(), tensor->dtype, elements.data(), LMC_F64,
                   std::ssize(elements));
  return elements;
}

const Function* find_function(const Module& module, const std::string& name) {
  const auto found = std::ranges::find(module.functions, name, &Function::name);
  return found == module.functions.end() ? nullptr : &*found;
}

bool takes_inputs_of(const Function& entry, const Function& other) {
  return std::ranges::all_of(other.body.arguments(), [&entry](Value input) {
    return std::ranges::count(entry.body.arguments(), input.name(), &Value::name) > 0;
  });
}

void add_copy(Module& module, const Function& original, std::string name) {
  Function& copy = module.functions.emplace_back();
  copy.name = std::move(name);
  copy.output_names = original.output_names;
  const InsertionPoint inside(copy.body);
  ValueMap map;
  for (const Value input : original.body.arguments()) {
    map[input] = copy.body.add_argument(input.type(), input.name());
  }
  for (const Node& node : original.body.nodes) clone(node, map);
  for (const Value output : original.body.yields) copy.body.yields.push_back(lookup(map, output));
}

}  // namespace

std::string dimension_function_of(const std::string& entry) { return entry + std::string(kEnding); }

bool is_dimension_function(const Function& function) { return function.name.ends_with(kEnding); }

bool checks_inputs_of(const Function& function, const std::string& entry) {
  return function.name == dimension_function_of(entry) && !function.body.arguments().empty();
}

void extend_dimension_function_to_training(Module& module) {
  const auto source = module.properties.find("trains");
  const Function* original = find_function(
      module,
      dimension_function_of(source == module.properties.end() ? "train_step" : source->second));
  if (original == nullptr || original->body.arguments().empty()) return;
  for (const char* name : {"train_step", "validate"}) {
    const Function* entry = find_function(module, name);
    if (entry == nullptr || find_function(module, dimension_function_of(name)) != nullptr) continue;
    if (takes_inputs_of(*entry, *original))
      add_copy(module, *original, dimension_function_of(name));
  }
}

Module function_alone(const Module& module, const std::string& name, const Bindings& known) {
  Module sized{.dimensions = module.dimensions};
  add_copy(sized, module.function(name), name);
  bind_dimensions(sized, known);
  return sized;
}

Bindings dimensions_from_values(const Module& module, const std::string& entry,
                                const Bindings& known,
                                const std::vector<runtime::StoredTensor>& inputs) {
  const std::string name = dimension_function_of(entry);
  if (find_function(module, name) == nullptr) return {};
  const Module sized = function_alone(module, name, known);
  const Function& function = sized.function(name);

  Interpreter interpreter(sized);
  for (const Value input : function.body.arguments()) {
    interpreter.write(input.name(), elements_of(input, function, inputs));
  }
  interpreter.run(name);

  for (size_t i = 0; i < function.output_names.size(); ++i) {
    const std::string& condition = function.output_names[i];
    if (function.body.yields[i].type() != kCondition || interpreter.read(condition).at(0) != 0)
      continue;
    throw Error("these inputs or dimensions break a condition of @{}: {}", name, condition);
  }
  Bindings found;
  for (size_t i = 0; i < function.output_names.size(); ++i) {
    const std::string& dimension = function.output_names[i];
    const Type& type = function.body.yields[i].type();
    if (type == kCondition) continue;
    if (!module.dimensions.contains(dimension) || type.is_float() || type.rank() != 0) {
      throw Error("@{} gives '{}' as {}, and must give only dimensions, as integer scalars", name,
                  dimension, type);
    }
    const double extent = interpreter.read(dimension).at(0);
    if (!(extent >= 0 && extent <= kMaxExtent)) {
      throw Error("for these inputs, @{} gives {}={:.0f}, which cannot be an extent", name,
                  dimension, extent);
    }
    found[dimension] = static_cast<int64_t>(extent);
  }
  return found;
}

Bindings derived_dimensions(const Module& module, const Bindings& known) {
  Bindings found;
  for (const Function& function : module.functions) {
    if (!is_dimension_function(function) || !function.body.arguments().empty()) continue;
    const std::string entry = function.name.substr(0, function.name.size() - kEnding.size());
    found.merge(dimensions_from_values(module, entry, known, {}));
  }
  return found;
}

}  // namespace lmc
