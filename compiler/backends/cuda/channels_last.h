#pragma once

#include "compiler/analysis/dataflow.h"
#include "compiler/ir/rewrite.h"

namespace lmc {

/// Moves the axis of channels from before the last few axes to behind them, and back.
class ChannelsLast {
 public:
  explicit ChannelsLast(int64_t spatial_axes) : spatial_(spatial_axes) {}

  Shape last(Shape shape) const;
  Value last(Value x) const;
  Value first(Value x) const;

  /// Computes the transposed operands of each cudnn_convolution in that order, as far back as
  /// elementwise ops, slices, concats and scans lead. It leaves dead code.
  void spread_from_convolutions(Region& body);

 private:
  Axes to_last(int64_t rank) const;
  Value twin_of(Value x);
  Value twin_of_formula(const Node& node);
  Value twin_in_scan(Value x);
  void turn_emits(Region& body);

  int64_t spatial_;
  ValueSet kept_;
  ValueMap twins_;
  Values replaced_;  // Their twins do not read them.
};

}  // namespace lmc
