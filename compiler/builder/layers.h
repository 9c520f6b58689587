// Layers and losses. Each is a few lines of graph code, and the compiler knows none by name.
#pragma once

#include <algorithm>
#include <array>
#include <optional>

#include "compiler/builder/builder.h"

namespace lmc {

/// Equal slices of the last axis, to name at once: `auto [i, f, g, o] = split<4>(gates)`.
template <size_t count>
std::array<Value, count> split(Value x) {
  std::array<Value, count> parts;
  std::ranges::copy(split(x, count), parts.begin());
  return parts;
}

/// [ids...] and a table [rows, width] -> [ids..., width].
Value embedding(Value ids, Value table);

/// [..., inputs] and a weight [outputs, inputs], as PyTorch stores it -> [..., outputs].
Value linear(Value x, Value weight);
Value linear(Value x, Value weight, Value bias);

/// Zeroes each element with probability `rate`, and scales the rest by 1 / (1 - rate).
Value dropout(EntryPoint& entry, Value x, double rate);
/// The same for x [steps, ...], with one mask for all steps.
Value locked_dropout(EntryPoint& entry, Value x, double rate);
/// `embedding`, with dropout of the table's whole rows: a word is dropped wherever it appears.
Value embedding_with_dropout(EntryPoint& entry, Value ids, Value table, double rate);

/// Brings each row of the last axis to mean 0 and variance 1, then multiplies by `gain`.
Value layer_norm(Value x, Value gain, double epsilon = 1e-5);

/// Divides each row of the last axis by its root mean square, then multiplies by `gain`. The
/// default epsilon is that of PyTorch in f32.
inline constexpr double kRmsNormEpsilon = 0x1p-23;
Value rms_norm(Value x, Value gain, double epsilon = kRmsNormEpsilon);

/// The Euclidean norm. Its gradient at zero is zero, where that of sqrt(sum(x * x)) is NaN.
Value norm(Value x, Axes axes, Reduced reduced = Reduced::kDropAxes);

/// log(1 + exp(x)) and log(sigmoid(x)), accurate for every x.
Value softplus(Value x);
Value log_sigmoid(Value x);

Value relu(Value x);
Value silu(Value x);
Value gelu(Value x);
/// PyTorch's gelu with approximate="tanh".
Value gelu_tanh(Value x);

/// Either bound may be absent. An element that lies on a bound keeps its whole gradient.
Value clamp(Value x, const std::optional<Operand>& low, const std::optional<Operand>& high);

/// Integers [ids...] -> [ids..., classes]. An id out of range is a fault at run time.
Value one_hot(Value ids, const Dim& classes, DType dtype = DType::kF32);

/// log(sum(exp(x))), without overflow.
Value logsumexp(Value x, Axes axes, Reduced reduced = Reduced::kDropAxes);

Value softmax(Value logits, int64_t axis = -1);
Value log_softmax(Value logits, int64_t axis = -1);

/// -log(softmax(logits)[target]) for each row: [rows..., classes] and ids [rows...] -> [rows...].
Value softmax_cross_entropy(Value logits, Value targets);

}  // namespace lmc
