// The ops as functions. Each adds its nodes at the insertion point. An axis may count from the end
// (-1 is the last); nodes hold it counted from the start.
#pragma once

#include "compiler/ir/graph.h"
#include "compiler/ir/op_def.h"

namespace lmc {

/// A value, or a number that takes the type of the value beside it.
struct Operand {
  Operand(Value value);                        // NOLINT(google-explicit-constructor)
  Operand(Comparison bools) : value(bools) {}  // NOLINT(google-explicit-constructor)
  template <std::convertible_to<Number> Plain>
  Operand(Plain number) : number(number) {}  // NOLINT(google-explicit-constructor)
  Value value;
  Number number;
};

// Sources.

extern const RegisteredOp kConstant, kIota, kRandom, kLoad, kStore;

/// Every element is `value`, which is also the attribute's name.
Value constant(Number value, Type type);
/// The elements in row-major order. They become part of the model, and of its kernels.
Value constant_array(const std::vector<Number>& elements, Type type);
template <class Plain>
Value constant_array(const std::vector<Plain>& elements, Type type) {
  return constant_array(std::vector<Number>(elements.begin(), elements.end()), std::move(type));
}
/// A dimension's extent as a scalar: a constant whose `value` is a Dim until dimensions are bound.
Value extent_of(const Dim& dim, DType dtype);
Value zeros(Type type);
/// Each element is its own index along the attribute `axis`.
Value iota(Type type, int64_t axis);
/// Uniform in [0, 1), and a pure function of two i64 scalars, `stream` and the row-major index i:
/// the top 24 bits of word i % 4 of Philox4x32-10, with key (seed low, seed high) and counter (i /
/// 4 low, i / 4 high, `counter` low, stream), over 2^24.
Value random_uniform(Value seed, Value counter, int64_t stream, Type type);
/// Attribute `global`. Only a function's own body may load and store, and it stores a global once.
Value load(const std::string& global, Type type);
void store(const std::string& global, Value value);

// Elementwise. These functions broadcast as NumPy does, by adding `broadcast` nodes. Element types
// must match, but a bool beside a number counts as 0 or 1. Integers wrap around, and `/` is
// for floats alone. `maximum` and `minimum` propagate NaN.

extern const RegisteredOp kAdd, kSubtract, kMultiply, kDivide, kQuotient, kNegate, kMaximum,
    kMinimum, kSelect, kCast, kStopGradient, kAbs, kExp, kExpm1, kLog, kLog1p, kPow, kSqrt, kRsqrt,
    kTanh, kSigmoid, kEqual, kLess, kLessEqual;

/// Records any op that names its operands.
Value elementwise(const OpDef& op, Value x);
Value elementwise(const OpDef& op, const Operand& a, const Operand& b);

Value operator+(Operand a, Operand b);
Value operator-(Operand a, Operand b);
Value operator*(Operand a, Operand b);
Value operator/(Operand a, Operand b);
/// Of integers, rounded toward zero. Division by 0 gives 0.
Value quotient(Operand a, Operand b);
Value operator-(Value x);
Value maximum(Operand a, Operand b);
Value minimum(Operand a, Operand b);
Value abs(Value x);
Value exp(Value x);
/// exp(x) - 1 and log(1 + x), accurate near 0.
Value expm1(Value x);
Value log1p(Value x);
Value log(Value x);
Value pow(Operand base, Operand exponent);
Value sqrt(Value x);
Value rsqrt(Value x);
Value tanh(Value x);
Value sigmoid(Value x);
Value erf(Value x);
Value sin(Value x);
Value cos(Value x);
/// These three have no slope. A half rounds to the even neighbour, and the sign of NaN is 0.
Value floor(Value x);
Value round(Value x);
Value sign(Value x);
Value equal(Operand a, Operand b);
Value not_equal(Operand a, Operand b);
/// For two Values, see Comparison.
Value operator==(Value a, Number b);
Value operator==(Number a, Value b);
Value operator!=(Value a, Number b);
Value operator!=(Number a, Value b);
Value operator<(Operand a, Operand b);
Value operator<=(Operand a, Operand b);
Value operator>(Operand a, Operand b);
Value operator>=(Operand a, Operand b);
Value logical_and(Operand a, Operand b);
Value logical_or(Operand a, Operand b);
Value logical_xor(Operand a, Operand b);
Value logical_not(Value x);
Value select(Value condition, Operand if_true, Operand if_false);
/// Returns x itself if it has that type; so do the movement ops where they would change nothing.
Value cast(Value x, DType dtype);
/// A short float as f32, and anything else as it is.
Value widened(Value x);
Value stop_gradient(Value x);

// Movement.

extern const RegisteredOp kReshape, kTranspose, kBroadcast, kSlice, kConcat, kPad;

Value reshape(Value x, Shape shape);
/// Attribute `permutation`: result axis i is axis permutation[i] of x.
Value transpose(Value x, Axes permutation);
/// Swaps a matrix's axes.
Value transpose(Value x);
/// Aligns trailing axes, and repeats those of extent 1 and the missing leading ones.
Value broadcast(Value x, Shape shape);
/// Attributes `axis` and `start`; the size is in the result type.
Value slice(Value x, int64_t axis, const Dim& start, const Dim& size);
/// Equal slices.
Values split(Value x, int64_t parts, int64_t axis = -1);
/// Attribute `axis`.
Value concat(const Values& parts, int64_t axis = -1);
/// Grows each axis to `shape` with zeros at its end.
Value pad(Value x, Shape shape);
/// Grows one axis at both ends, with a number or a scalar.
Value pad(Value x, int64_t axis, const Dim& before, const Dim& after, const Operand& filler = 0);

// Reductions. Attribute `axes`, ascending. The node drops them; kKeepAxes adds a reshape.

extern const RegisteredOp kReduceSum, kReduceMax, kReduceMin;

enum class Reduced { kDropAxes, kKeepAxes };
inline constexpr Reduced kKeepAxes = Reduced::kKeepAxes;

Value sum(Value x, Axes axes, Reduced reduced = Reduced::kDropAxes);
Value max(Value x, Axes axes, Reduced reduced = Reduced::kDropAxes);
Value min(Value x, Axes axes, Reduced reduced = Reduced::kDropAxes);
Value mean(Value x, Axes axes, Reduced reduced = Reduced::kDropAxes);
/// Over all axes.
Value sum(Value x);

// Products and indexing. An index out of range is a fault at run time.

extern const RegisteredOp kContract, kPartialProducts, kPartialSoftmax, kGather, kPick, kScatterAdd;

/// As NumPy's: [..., k] x [k, n] -> [..., n], or [..., m, k] x [..., k, n] -> [..., m, n] with the
/// leading axes broadcast. Either may be a vector. Operands of 16 bits give f32.
Value matmul(Value a, Value b);
/// As NumPy's, such as einsum("bhk,hkn->bhn", {x, w}). Operands are contracted from left to right.
Value einsum(std::string_view equation, const Values& operands);
/// [m, k] x [k, n] -> [m, parts * n]: side by side, the products of each of `parts` equal runs of
/// k. It is for the compiler's own use on a GPU, and has no gradient.
Value partial_products(Value a, Value b, int64_t parts);
/// [..., k], [n, k], [n] -> [..., 2 * parts]. Of each run of kSoftmaxPart logits in x w' + bias,
/// the maximum, and after all those, the sum of exp(logit - maximum). It reads the first `terms` of
/// the k columns. It is for the compiler's own use too.
Value partial_softmax(Value x, Value w, Value bias, int64_t terms);
inline constexpr int64_t kSoftmaxPart = 256;
/// Rows of a table: [n, rest...] at [ids...] -> [ids..., rest...].
Value gather(Value table, Value indices);
/// One element of each row: [rows..., n] at [rows...] -> [rows...].
Value pick(Value x, Value indices);
/// The table [n, rest...] with `updates` [ids..., rest...] added, in order, to the rows at
/// [ids...].
Value scatter_add(Value table, Value indices, Value updates);

// Differentiation.

extern const RegisteredOp kGradient;

/// The gradient of a scalar for each of `inputs`. The differentiate pass expands it.
Values gradient(Value loss, const Values& inputs);

/// Given a result and its gradient, each input's gradient. An empty Value stands for zero.
using Backward = std::function<Values(Value y, Value dy)>;

/// The value of y, whose gradient goes to `inputs` as `backward` says, and to nothing else:
///
///   custom_gradient(cast(v > 0, DType::kF32), {v}, [&](Value, Value dy) {
///     return Values{dy / pow(1 + abs(v), 2)};
///   })
///
/// `backward` is called once, to record it. A second derivative differentiates what it records.
Value custom_gradient(Value y, const Values& inputs, const Backward& backward);

}  // namespace lmc
