#include "compiler/backends/cuda/convolve_with_cudnn.h"

#include "compiler/analysis/dead_code.h"
#include "compiler/backends/cuda/channels_last.h"
#include "compiler/ir/origin.h"
#include "compiler/ops/checks.h"
#include "compiler/ops/convolution.h"
#include "compiler/ops/cudnn_convolution.h"
#include "compiler/passes/pass.h"

namespace lmc {
namespace {

constexpr int64_t kLeastMultiplies = int64_t{1} << 27;
// In each group. Tensor cores need whole vectors of them.
constexpr int64_t kChannelMultiple = 8;
constexpr int64_t kMostSpatialAxes = 2;

bool suits_cudnn(const Node& node, const CompileOptions& options) {
  const Value weight = node.operand(1);
  const bool is_transposed = node.is(kTransposedConvolution);
  const Value input = is_transposed ? node.result() : node.operand(0);
  const Value output = is_transposed ? node.operand(0) : node.result();
  const Dim taps = Type{.shape = {weight.shape().begin() + 2, weight.shape().end()}}.elements();
  if (options.shard || weight.dtype() == DType::kF64 || options.precision == Precision::kF64 ||
      weight.rank() > 2 + kMostSpatialAxes || taps == 1 || !weight.type().elements().is_static() ||
      !weight.shape()[0].divided_by(kChannelMultiple * node.integer("groups")) ||
      !weight.shape()[1].divided_by(kChannelMultiple))
    return false;
  if (!fits_cudnn(input.type().elements()) || !fits_cudnn(output.type().elements())) return false;
  // Its padding is the same on both sides.
  for (size_t axis = 2; Window window : windows_of(node)) {
    window.after = window.before;
    const Dim& extent = input.shape()[axis];
    if (!extent.is_static() || is_known_negative(window.before) ||
        window.positions(extent) != output.shape()[axis++])
      return false;
  }
  return (output.type().elements() * weight.shape()[1] * taps).bound() >= kLeastMultiplies >>
         options.rank(kCudnnKnob);
}

Value by_cudnn(const Node& node) {
  const ChannelsLast order(node.result().rank() - 2);
  const Value x = order.last(widened(node.operand(0)));
  const Value weight = order.last(widened(node.operand(1)));
  return order.first(record_cudnn_convolution(
      node.is(kConvolution) ? ConvolutionTensors{x, weight} : ConvolutionTensors{{}, weight, x},
      order.last(node.result().shape()),
      {{"strides", node.axes("strides")},
       {"dilations", node.axes("dilations")},
       {"padding", node.axes("before")},
       {"groups", node.integer("groups")}}));
}

void run(Module& module, const CompileOptions& options) {
  for (Function& function : module.functions) convolve_with_cudnn(function, options);
}

const RegisteredPass kPass({
    .name = "convolve-with-cudnn",
    .summary = "give large convolutions to cuDNN, with their channels last",
    .run = run,
});

}  // namespace

void convolve_with_cudnn(Function& function, const CompileOptions& options) {
  const bool changed = rewrite(function.body, [&](Node& node) -> std::optional<Values> {
    if (!is_convolution(node) || !suits_cudnn(node, options)) return std::nullopt;
    const Origin origin(node);
    return Values{by_cudnn(node)};
  });
  if (!changed) return;
  for (int64_t spatial = 1; spatial <= kMostSpatialAxes; ++spatial)
    ChannelsLast(spatial).spread_from_convolutions(function.body);
  eliminate_dead_code(function.body);
}

}  // namespace lmc
