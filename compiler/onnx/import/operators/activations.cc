#include "compiler/onnx/import/operators/activations.h"

#include "compiler/builder/layers.h"

namespace lmc::onnx {
namespace {

// The branch that is not taken must stay finite, or its gradient of zero would be NaN.
Value elu(Value x, double alpha, double) {
  const Value is_negative = x < 0;
  return select(is_negative, alpha * expm1(select(is_negative, x, 0)), x);
}

Value hard_sigmoid(Value x, double alpha, double beta) {
  return maximum(minimum(alpha * x + beta, 1), 0);
}

constexpr Activation kActivations[] = {
    {"Sigmoid", [](Value x, double, double) { return sigmoid(x); }},
    {"Tanh", [](Value x, double, double) { return tanh(x); }},
    {"Relu", [](Value x, double, double) { return relu(x); }},
    {"Softsign", [](Value x, double, double) { return x / (1 + abs(x)); }},
    {"Softplus", [](Value x, double, double) { return softplus(x); }},
    {"LeakyRelu", [](Value x, double a, double) { return select(x <= 0, a * x, x); }, 0.01},
    {"ThresholdedRelu", [](Value x, double a, double) { return select(x > a, x, 0); }, 1},
    {"Elu", elu, 1},
    {"HardSigmoid", hard_sigmoid, 0.2, 0.5},
    {"Affine", [](Value x, double a, double b) { return a * x + b; }, 1, 0, false},
    {"ScaledTanh", [](Value x, double a, double b) { return a * tanh(b * x); }, 1, 1, false},
};

}  // namespace

std::span<const Activation> all_activations() { return kActivations; }

}  // namespace lmc::onnx
