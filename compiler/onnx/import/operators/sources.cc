// Operators that make a tensor from constants and shapes.
#include <algorithm>

#include "compiler/onnx/import/operators/operators.h"
#include "compiler/ops/ops.h"
#include "support/bytes.h"
#include "support/error.h"

namespace lmc::onnx {
namespace {

template <class T>
TensorData list_of(DType dtype, const std::vector<T>& elements) {
  return {dtype, {std::ssize(elements)}, std::string(bytes_of(elements))};
}

template <class T>
TensorData scalar_of(DType dtype, T element) {
  return {dtype, {}, list_of(dtype, std::vector{element}).bytes};
}

const TensorData& constant_data(Operation& op) {
  Recorder& recorder = op.recorder();
  if (const TensorData* data = op.data("value")) return *data;
  if (const auto x = op.integer("value_int")) return recorder.keep(scalar_of(DType::kI64, *x));
  if (const auto x = op.integers("value_ints")) return recorder.keep(list_of(DType::kI64, *x));
  if (const auto x = op.numbers("value_floats")) return recorder.keep(list_of(DType::kF32, *x));
  if (const auto x = op.number("value_float")) {
    return recorder.keep(scalar_of(DType::kF32, static_cast<float>(*x)));
  }
  op.refuse_unread_attributes();
  throw Error("it has no value");
}

Tensors constant_tensor(Operation& op) { return {Tensor({&constant_data(op), op.name()})}; }

Tensors constant_of_shape(Operation& op) {
  const Shape shape = op.shape(op.elements(0));
  const TensorData* data = op.data("value");
  if (data == nullptr) return {zeros({DType::kF32, shape})};
  if (data->size() != 1) throw Error("its value is {}, and must be one element", data->type());
  const Value element = reshape(op.recorder().value_of(Tensor({data, op.name()})), {});
  return {Tensor(broadcast(element, shape), data->small)};
}

Tensors shape_of(Operation& op) {
  const Type& type = op.input(0).type;
  const int64_t rank = type.rank();
  const auto bound = [&op, rank](const char* name, int64_t otherwise) {
    const int64_t axis = op.integer(name).value_or(otherwise);
    return std::clamp<int64_t>(axis < 0 ? axis + rank : axis, 0, rank);
  };
  const int64_t start = bound("start", 0);
  const int64_t end = std::max(start, bound("end", rank));
  const Shape shape(type.shape.begin() + start, type.shape.begin() + end);
  Values parts;
  for (const Dim& dim : shape) parts.push_back(reshape(extent_of(dim, DType::kI64), {1}));
  return {parts.empty() ? zeros({DType::kI64, {0}}) : concat(parts)};
}

Tensors size_of(Operation& op) { return {extent_of(op.input(0).type.elements(), DType::kI64)}; }

Integer count_of_integers(const Operation& op) {
  const Integer span = op.elements(1).front() - op.elements(0).front();
  const Integer step = op.elements(2).front();
  op.require(!equal(step, 0), "the step must not be 0");
  return (span + step - select(less(step, 0), -1, 1)) / step;
}

Integer count_of_floats(const Operation& op) {
  const Value span = widened(op.value(1)) - widened(op.value(0));
  const Value steps = cast(span, DType::kF64) / cast(op.value(2), DType::kF64);
  return op.computed_from(1, -floor(-steps));
}

Tensors range(Operation& op) {
  for (size_t i = 0; i < 3; ++i) {
    if (op.input(i).type.rank() != 0) throw Error("its input {} must be a scalar", i);
  }
  op.integer("stash_type");  // short floats always count in f32
  const DType dtype = op.input(0).type.dtype;
  const Integer count = is_float(dtype) ? count_of_floats(op) : count_of_integers(op);
  const Value steps = iota({computed_in(dtype), {op.extent(maximum(count, 0))}}, 0);
  const Value offsets = steps * widened(op.value(2));
  return {cast(widened(op.value(0)) + offsets, dtype)};
}

}  // namespace

Operators source_operators() {
  return {{"Constant", 0, constant_tensor},
          {"ConstantOfShape", 1, constant_of_shape},
          {"Shape", 1, shape_of},
          {"Size", 1, size_of},
          {"Range", 3, range}};
}

}  // namespace lmc::onnx
