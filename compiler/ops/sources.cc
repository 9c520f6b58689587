// Ops that make a tensor from no other, and the two that reach globals.
#include <limits>

#include "compiler/ir/rewrite.h"
#include "compiler/ops/checks.h"
#include "compiler/ops/ops.h"

namespace lmc {
namespace {

Types infer_constant(const Node& node) {
  require_operands(node, 0);
  const Type& type = declared_type(node);
  const auto value = node.attributes.find("value");
  const bool is_extent = value != node.attributes.end() && std::get_if<Dim>(&value->second);
  if (is_extent && type.dtype == DType::kBool) reject(node, "bool cannot hold an extent");
  if (!is_extent && !can_hold(type.dtype, node.exact("value"))) {
    reject(node, "{} cannot hold {}", type.dtype, node.number("value"));
  }
  return {type};
}

Types infer_iota(const Node& node) {
  require_operands(node, 0);
  const Type& type = declared_type(node);
  if (type.dtype == DType::kBool) reject(node, "bool cannot hold an index");
  axis_attribute(node, type);
  return {type};
}

Types infer_random(const Node& node) {
  require_operands(node, 2);
  for (Value operand : node.operands) {
    if (operand.type() != Type{DType::kI64, {}}) {
      reject(node, "the seed and the counter must be i64[], but got {}", describe(operand));
    }
  }
  const int64_t stream = node.integer("stream");
  if (stream < 0 || stream > std::numeric_limits<uint32_t>::max()) {
    reject(node, "the stream {} does not fit 32 bits", stream);
  }
  const Type& type = declared_type(node);
  if (!type.is_float()) reject(node, "draws floats, not {}", type);
  return {type};
}

// The verifier, which sees the module, matches these two against their global.
Types infer_load(const Node& node) {
  require_operands(node, 0);
  return {declared_type(node)};
}

Types infer_store(const Node& node) {
  require_operands(node, 1);
  return {};
}

}  // namespace

const RegisteredOp kConstant({.name = "constant", .infer = infer_constant});
const RegisteredOp kIota({.name = "iota", .infer = infer_iota});
const RegisteredOp kRandom({.name = "random", .infer = infer_random});
const RegisteredOp kLoad({.name = "load", .infer = infer_load});
const RegisteredOp kStore({.name = "store", .infer = infer_store});

Value constant(Number value, Type type) {
  const std::optional<int64_t> wide = type.is_float() ? std::nullopt : value.wide();
  const Attribute attribute = wide ? Attribute(*wide) : Attribute(value.nearest());
  return create(kConstant, {}, {{"value", attribute}}, std::move(type)).result();
}

Value extent_of(const Dim& dim, DType dtype) {
  if (dim.is_static()) return constant(dim.extent(), {dtype, {}});
  return create(kConstant, {}, {{"value", dim}}, Type{dtype, {}}).result();
}

Value zeros(Type type) { return constant(0, std::move(type)); }

Value iota(Type type, int64_t axis) {
  if (axis < 0 && axis >= -type.rank()) axis += type.rank();
  return create(kIota, {}, {{"axis", axis}}, std::move(type)).result();
}

Value random_uniform(Value seed, Value counter, int64_t stream, Type type) {
  return create(kRandom, {seed, counter}, {{"stream", stream}}, std::move(type)).result();
}

Value load(const std::string& global, Type type) {
  return create(kLoad, {}, {{"global", global}}, std::move(type)).result().named(global);
}

void store(const std::string& global, Value value) {
  create(kStore, {value}, {{"global", global}});
}

}  // namespace lmc
