#include "compiler/onnx/import/operation.h"

#include <algorithm>

#include <utility>
#include "compiler/analysis/verify.h"
#include "compiler/ir/names.h"
#include "compiler/onnx/import/scope.h"
#include "compiler/onnx/schema.h"
#include "compiler/ops/ops.h"
#include "support/error.h"

namespace lmc::onnx {
namespace {

using proto::AttributeProto;

template <class T, class Field>
std::vector<T> to_vector(const Field& field) {
  return {field.begin(), field.end()};
}

}  // namespace

int64_t Operation::opset() const { return scope_.context().opset; }
Recorder& Operation::recorder() const { return scope_.context().recorder; }
size_t Operation::input_count() const { return node_.input_size(); }
size_t Operation::output_count() const { return node_.output_size(); }

bool Operation::has_input(size_t index) const {
  return index < input_count() && !node_.input(static_cast<int>(index)).empty();
}

const Tensor& Operation::input(size_t index) const {
  if (!has_input(index)) throw Error("its input {} is missing", index);
  return scope_.find(node_.input(static_cast<int>(index)));
}

Value Operation::fixed_value(size_t index) const {
  Tensor tensor = input(index);
  if (tensor.stored) tensor.stored->is_trainable = false;
  return recorder().value_of(tensor);
}

Integers Operation::elements(size_t index) const {
  if (!may_decide_shapes(input(index).type)) {
    throw Error("{} ({}) decides a shape, so it must be a short list of integers",
                quote(node_.input(static_cast<int>(index))), input(index).type);
  }
  if (std::optional<Integers> known = evaluator().integers(value(index))) return *std::move(known);
  refuse_unknown_shape(index);
}

Integer Operation::computed_from(size_t index, Value value) const {
  if (const std::optional<Integer> known = evaluator().integer(value)) return *known;
  refuse_unknown_shape(index);
}

void Operation::refuse_unknown_shape(size_t index) const {
  throw Error(
      "{} ({}) decides a shape, so it must follow exactly from constants, shapes and the graph's "
      "integer inputs\n"
      "  to fix: give the inputs that it depends on with --const, or their shapes with --shape",
      quote(node_.input(static_cast<int>(index))), input(index).type);
}

std::optional<Integers> Operation::list(size_t index, std::string_view attribute) {
  if (has_input(index)) return elements(index);
  const std::optional<std::vector<int64_t>> numbers = integers(attribute);
  return numbers ? std::optional(to_vector<Integer>(*numbers)) : std::nullopt;
}

const AttributeProto* Operation::find(std::string_view name, int type) {
  const auto found = std::ranges::find(node_.attribute(), name, &AttributeProto::name);
  if (found == node_.attribute().end()) return nullptr;
  if (found->type() != type) {
    throw Error("the attribute {} is {}, and must be {}", quote(name),
                AttributeProto::AttributeType_Name(found->type()),
                AttributeProto::AttributeType_Name(type));
  }
  read_.insert(&*found);
  return &*found;
}

std::optional<int64_t> Operation::integer(std::string_view name) {
  const AttributeProto* found = find(name, AttributeProto::INT);
  return found ? std::optional(found->i()) : std::nullopt;
}

std::optional<double> Operation::number(std::string_view name) {
  const AttributeProto* found = find(name, AttributeProto::FLOAT);
  return found ? std::optional<double>(found->f()) : std::nullopt;
}

std::optional<std::string> Operation::text(std::string_view name) {
  const AttributeProto* found = find(name, AttributeProto::STRING);
  return found ? std::optional(found->s()) : std::nullopt;
}

std::optional<std::vector<int64_t>> Operation::integers(std::string_view name) {
  const AttributeProto* found = find(name, AttributeProto::INTS);
  return found ? std::optional(to_vector<int64_t>(found->ints())) : std::nullopt;
}

std::optional<std::vector<float>> Operation::numbers(std::string_view name) {
  const AttributeProto* found = find(name, AttributeProto::FLOATS);
  return found ? std::optional(to_vector<float>(found->floats())) : std::nullopt;
}

std::optional<std::vector<std::string>> Operation::texts(std::string_view name) {
  const AttributeProto* found = find(name, AttributeProto::STRINGS);
  return found ? std::optional(to_vector<std::string>(found->strings())) : std::nullopt;
}

const TensorData* Operation::data(std::string_view name) {
  const AttributeProto* found = find(name, AttributeProto::TENSOR);
  return found ? &scope_.context().tensors.read(found->t()) : nullptr;
}

int64_t Operation::required_integer(std::string_view name) {
  if (const std::optional<int64_t> value = integer(name)) return *value;
  throw Error("the attribute {} is missing", quote(name));
}

bool Operation::flag(std::string_view name, bool otherwise) {
  const int64_t value = integer(name).value_or(otherwise);
  if (value == 0 || value == 1) return value == 1;
  throw Error("the attribute {} is {}, and must be 0 or 1", quote(name), value);
}

const proto::GraphProto& Operation::graph(std::string_view name) {
  if (const AttributeProto* found = find(name, AttributeProto::GRAPH)) return found->g();
  throw Error("the attribute {} is missing", quote(name));
}

Tensors Operation::call(std::string_view name, const Tensors& arguments) {
  const proto::GraphProto& graph = this->graph(name);
  if (graph.input_size() != std::ssize(arguments)) {
    throw Error("its {} takes {}, but gets {}", name, counted(graph.input_size(), "input"),
                arguments.size());
  }
  Scope inner(scope_.context(), &scope_);
  for (int i = 0; i < graph.input_size(); ++i) inner.define(graph.input(i).name(), arguments[i]);
  return inner.record(graph);
}

bool Operation::passes_through(std::string_view name, size_t input, size_t output) {
  const proto::GraphProto& graph = this->graph(name);
  if (std::cmp_greater_equal(input, graph.input_size())) return false;
  if (std::cmp_greater_equal(output, graph.output_size())) return false;
  std::string_view source = graph.output(static_cast<int>(output)).name();
  for (auto node = graph.node().rbegin(); node != graph.node().rend(); ++node) {
    if (node->output_size() != 1 || node->output(0) != source) continue;
    if (node->op_type() != "Identity" || node->input_size() != 1) return false;
    source = node->input(0);
  }
  return source == graph.input(static_cast<int>(input)).name();
}

void Operation::skip_graph(std::string_view name) { find(name, AttributeProto::GRAPH); }

void Operation::refuse_unread_attributes() const {
  for (const AttributeProto& attribute : node_.attribute()) {
    if (read_.contains(&attribute)) continue;
    throw Error("the attribute {} is not supported here", quote(attribute.name()));
  }
}

std::string Operation::name() const {
  const auto found = std::ranges::find_if_not(node_.output(), &std::string::empty);
  return found == node_.output().end() ? node_.op_type() : *found;
}

Dim Operation::extent(const Integer& integer) const {
  if (integer.number().value_or(0) < 0) throw Error("{} cannot be an extent", *integer.number());
  return recorder().dimensions().extent(integer, name());
}

Shape Operation::shape(const Integers& extents) const {
  if (std::ssize(extents) > kMaxRank) throw Error("its result has more than {} axes", kMaxRank);
  Shape shape;
  for (const Integer& integer : extents) shape.push_back(extent(integer));
  return shape;
}

// A dimension is never negative, so a formula takes two.
Value Operation::scalar(const Integer& integer) const {
  if (integer.polynomial()) return extent_of(*integer.polynomial(), DType::kI64);
  const Dim above = extent(maximum(integer, 0));
  return extent_of(above - extent(maximum(0 - integer, 0)), DType::kI64);
}

void Operation::require(const Integer& condition, std::string_view rule) const {
  if (condition.number() == 0) throw Error("{}", rule);
  if (condition.number()) return;
  recorder().dimensions().check(condition, strf("{}:{}:{}", node_.op_type(), name(), rule));
}

void Operation::require_equal(const Integer& a, const Integer& b, std::string_view rule) const {
  if (a.polynomial() && b.polynomial()) unify(*a.polynomial(), *b.polynomial());
  require(equal(a, b), rule);
}

void Operation::align(const Values& values) const {
  Shape from_end;
  for (const Value value : values) {
    from_end.resize(std::max(from_end.size(), value.shape().size()), 1);
    auto common = from_end.begin();
    for (auto dim = value.shape().rbegin(); dim != value.shape().rend(); ++dim, ++common) {
      if (*common == 1) *common = *dim;
      if (*dim != 1) unify(*common, *dim);
    }
  }
}

Value Operation::reshape(Value x, Shape shape) const {
  unify(x.type().elements(), Type{x.dtype(), shape}.elements());
  return lmc::reshape(x, std::move(shape));
}

}  // namespace lmc::onnx
