// Windows that slide along an axis. Convolution is a contraction over them, and pooling a
// reduction.
#pragma once

#include "compiler/ops/ops.h"

namespace lmc {

/// How a window slides along one axis. It has `size` taps, and `before` and `after` are padding.
/// A negative `after` leaves out the axis's last elements.
struct Window {
  Dim size;
  int64_t stride = 1;
  int64_t dilation = 1;
  Dim before;
  Dim after;

  /// That of a `stagger` or an `unstagger` node.
  static Window of(const Node& node);

  /// From its first tap to its last.
  Dim span() const { return (size - 1) * dilation + 1; }
  /// How many fit an axis of that extent.
  Dim positions(const Dim& extent) const;
  /// The least extent that so many fit.
  Dim extent(const Dim& positions) const;
  /// Throws Error, which starts with `user`, unless its numbers make sense.
  void check(std::string_view user) const;
  /// The same, and unless it fits that axis of x.
  void check(std::string_view user, Value x, int64_t axis) const;
};

using Windows = std::vector<Window>;

/// Attributes `axis`, `stride` and `dilation`. The taps lie along `axis`, and the positions along
/// the next one:
///
///   stagger     y[tap, position] = x[tap, position * stride + tap * dilation]
///   unstagger   y[tap, position * stride + tap * dilation] = x[tap, position], and else 0
///
/// Each is the other's gradient. A `stagger` of a broadcast shows all windows without a copy, and
/// the gradient of that broadcast adds them up where they overlap.
extern const RegisteredOp kStagger, kUnstagger;

/// Each of the last axes of x becomes two, of taps and of positions: [..., h, w] gives
/// [..., taps, h', taps, w']. With positions last, a loop over a tap's elements reads along rows.
Value windows(Value x, const Windows& along, const Operand& filler = 0);

/// The axes of the taps in such a value.
Axes tap_axes(Value windows, size_t count);

/// The transpose of `windows`: adds each tap to the element that it would come from. The last axes
/// get `extents`, to which `windows` would give that many positions.
Value overlap_add(Value taps, const Windows& along, const Shape& extents);

}  // namespace lmc
