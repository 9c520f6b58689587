#include "models/block.h"

#include "compiler/builder/layers.h"
#include "support/arithmetic.h"
#include "support/error.h"

namespace lmc::models {
namespace {

constexpr double kEpsilon = 1e-5;

}  // namespace

Value residual_block(const Cell& cell, Layer layer, const Dropout& drop) {
  Value x = layer.input;
  const Dim width = layer.input_width();
  const auto normal = [&](std::string_view gain) {
    return rms_norm(x, layer.parameter(gain, {width}, filled_with(1)), kEpsilon);
  };
  layer.input = normal("cell_gain");
  const Value mixed = cell.record(layer);
  if (mixed.shape() != x.shape()) {
    throw Error("blocks=true needs a cell's output as wide as the embedding, {}, not {}", width,
                mixed.shape().back());
  }
  x = x + drop(mixed);

  // Its three matrices then hold as many weights as two of four times the width.
  const Dim inner = round_up(8 * layer.units / 3, 16);
  const Value input = normal("mlp_gain");
  const auto [gate, value] = split<2>(linear(input, layer.parameter("mlp_up", {2 * inner, width})));
  return x + drop(linear(silu(gate) * value, layer.parameter("mlp_down", {width, inner})));
}

Value last_norm(EntryPoint& entry, Value x) {
  return rms_norm(x, entry.parameter("decoder.gain", {x.shape().back()}, filled_with(1)), kEpsilon);
}

}  // namespace lmc::models
