// Resize, and Upsample, which it replaced. They interpolate along one axis after another.

#include "compiler/ir/names.h"
#include "compiler/onnx/import/operators/axes.h"
#include "compiler/onnx/import/operators/indices.h"
#include "compiler/onnx/import/operators/operators.h"
#include "compiler/ops/checks.h"
#include "compiler/ops/ops.h"

namespace lmc::onnx {
namespace {

enum Input : size_t { kX, kRegion, kScales, kSizes, kOldScales = kRegion };

/// Of positions, as in ONNX Runtime and PyTorch. Which element is nearest can depend on it.
constexpr DType kPosition = DType::kF32;

/// What becomes of one axis.
struct Stretch {
  int64_t axis;
  Dim size;
  Value scale;
  /// The scale as a fraction, if sizes give it. Else `to` is 0.
  Integer to = 0;
  Integer from = 1;
  /// Of the axis's length, for `tf_crop_and_resize`.
  Value start = {};
  Value end = {};
};

Value ceiling(Value x) { return -floor(-x); }
Value element_of(Value list, size_t i) {
  return reshape(slice(list, 0, static_cast<int64_t>(i), 1), {});
}

class Resize {
 public:
  /// Before opset 11 there were only scales, and no choice of coordinates.
  explicit Resize(Operation& op)
      : op_(op),
        is_old_(op.opset() < 11),
        mode_(op.text("mode").value_or("nearest")),
        rounding_(op.text("nearest_mode").value_or("round_prefer_floor")),
        coordinates_(op.text("coordinate_transformation_mode")
                         .value_or(is_old_ ? "asymmetric" : "half_pixel")),
        policy_(op.text("keep_aspect_ratio_policy").value_or("stretch")),
        cubic_(op.number("cubic_coeff_a").value_or(-0.75)),
        outside_(op.number("extrapolation_value").value_or(0)),
        excludes_outside_(op.flag("exclude_outside")),
        antialiases_(op.flag("antialias")) {}

  Tensors run() {
    const DType dtype = op_.input(kX).type.dtype;
    if (mode_ != "nearest" && !is_float(dtype)) throw Error("only floats can be interpolated");
    Value x = widened(op_.value(kX));
    Value is_outside;
    for (const Stretch& stretch : read_stretches()) {
      const Dim extent = x.shape()[stretch.axis];
      if (!crops() && stretch.size == extent && is_one(stretch)) continue;
      const Value at = positions(stretch, extent);
      x = mode_ == "nearest" ? gather_along(x, clamped(nearest(at, stretch), extent), stretch.axis)
                             : interpolate(x, stretch, at);
      if (!crops()) continue;
      const Value last = extent_of(extent - 1, kPosition);
      const Value misses = along(logical_or(at<0, at> last), stretch.axis, x.rank());
      is_outside = is_outside ? logical_or(is_outside, misses) : misses;
    }
    return {cast(is_outside ? select(is_outside, outside_, x) : x, dtype)};
  }

 private:
  bool crops() const { return coordinates_ == "tf_crop_and_resize"; }

  bool is_one(const Stretch& stretch) const {
    if (equal(stretch.to, stretch.from).number() == 1) return true;
    return op_.evaluator().integer(stretch.scale).value_or(0).number() == 1;
  }

  /// So that its first axis broadcasts against that one of so many.
  static Value along(Value list, int64_t axis, int64_t rank) {
    Shape shape = list.shape();
    shape.resize(rank - axis, 1);
    return reshape(list, shape);
  }

  static Value clamped(Value positions, const Dim& extent) {
    return minimum(maximum(cast(positions, DType::kI64), 0), extent_of(extent - 1, DType::kI64));
  }

  std::vector<Stretch> read_stretches() {
    const Shape& shape = op_.input(kX).type.shape;
    Axes all;
    for (int64_t axis = 0; axis < std::ssize(shape); ++axis) all.push_back(axis);
    Axes axes = op_.integers("axes").value_or(all);
    mark_axes(op_, {axes.begin(), axes.end()}, std::ssize(shape));
    for (int64_t& axis : axes) axis = resolve_axis(axis, std::ssize(shape));

    const bool has_sizes = op_.has_input(kSizes) && op_.input(kSizes).type.elements() != 0;
    std::vector<Stretch> stretches = has_sizes ? to_sizes(axes) : by_scales(axes);
    if (!crops()) return stretches;
    const Value region = floats(kRegion, 2 * std::ssize(axes));
    for (size_t i = 0; i < axes.size(); ++i) {
      stretches[i].start = element_of(region, i);
      stretches[i].end = element_of(region, axes.size() + i);
    }
    return stretches;
  }

  Value floats(size_t input, int64_t count) const {
    const Value list = op_.fixed_value(input);
    if (list.shape() != Shape{count}) throw Error("{} must hold {} numbers", describe(list), count);
    return cast(list, kPosition);
  }

  std::vector<Stretch> by_scales(const Axes& axes) const {
    const size_t input = is_old_ ? kOldScales : kScales;
    const std::optional<std::vector<float>> listed = op_.numbers("scales");
    const Value scales = listed ? constant_array(*listed, {kPosition, {std::ssize(axes)}})
                                : floats(input, std::ssize(axes));
    std::vector<Stretch> stretches;
    for (size_t i = 0; i < axes.size(); ++i) {
      const Value scale = element_of(scales, i);
      const Value extent = extent_of(op_.input(kX).type.shape[axes[i]], kPosition);
      const Integer size = op_.computed_from(listed ? kX : input, floor(extent * scale));
      stretches.push_back({axes[i], op_.extent(size), scale});
    }
    return stretches;
  }

  std::vector<Stretch> to_sizes(const Axes& axes) const {
    const Shape& shape = op_.input(kX).type.shape;
    const Integers sizes = op_.elements(kSizes);
    if (sizes.size() != axes.size()) throw Error("it needs one size for each axis");
    std::vector<Stretch> stretches;
    for (size_t i = 0; i < axes.size(); ++i) {
      const Dim& extent = shape[axes[i]];
      Integer to = sizes[i];
      Integer from = extent;
      for (size_t other = 0; other < axes.size() && policy_ != "stretch"; ++other) {
        const Integer own = to * shape[axes[other]];
        const Integer rival = sizes[other] * from;
        const Integer yields = policy_ == "not_larger" ? less(rival, own) : less(own, rival);
        to = select(yields, sizes[other], to);
        from = select(yields, shape[axes[other]], from);
      }
      const Integer size = policy_ == "stretch" ? to : (2 * to * extent + from) / (2 * from);
      const Value above = extent_of(op_.extent(to), kPosition);
      const Value scale = above / extent_of(op_.extent(from), kPosition);
      stretches.push_back({axes[i], op_.extent(size), scale, to, from});
    }
    return stretches;
  }

  /// Where in the input each element of the output lies.
  Value positions(const Stretch& stretch, const Dim& extent) const {
    const Value i = iota({kPosition, {stretch.size}}, 0);
    const Value from = extent_of(extent, kPosition);
    const Value to = extent_of(stretch.size, kPosition);
    const Value last = from - 1;
    const Value gaps = maximum(to - 1, 1);
    const Value centres = (i + 0.5) / stretch.scale;
    if (coordinates_ == "asymmetric") return i / stretch.scale;
    if (coordinates_ == "align_corners") return i * last / gaps;
    if (coordinates_ == "tf_half_pixel_for_nn") return centres;
    const Value usual = centres - 0.5;
    if (coordinates_ == "half_pixel") return usual;
    if (coordinates_ == "pytorch_half_pixel") return select(to > 1, usual, 0);
    if (coordinates_ == "half_pixel_symmetric") return usual + (from - to / stretch.scale) * 0.5;
    if (!crops()) throw Error("the coordinates {} are not supported", quote(coordinates_));
    const Value length = (stretch.end - stretch.start) * last;
    const Value offsets = select(to > 1, i * length / gaps, length * 0.5);
    return stretch.start * last + offsets;
  }

  Value nearest(Value at, const Stretch& stretch) const {
    if (is_old_) return select(stretch.scale < 1, ceiling(at), floor(at));
    if (rounding_ == "floor") return floor(at);
    if (rounding_ == "ceil") return ceiling(at);
    return rounding_ == "round_prefer_ceil" ? floor(at + 0.5) : ceiling(at - 0.5);
  }

  /// The weight of an element at that distance.
  Value kernel(Value d) const {
    if (mode_ == "linear") return maximum(1 - d, 0);
    const Value near = ((cubic_ + 2) * d - (cubic_ + 3)) * (d * d) + 1;
    const Value far = (((d - 5) * d + 8) * d - 4) * cubic_;
    return select(d <= 1, near, select(d < 2, far, 0));
  }

  /// How many elements on each side have a weight. Antialiasing widens the kernel as it shrinks.
  Dim reach(const Stretch& stretch) const {
    const int64_t usual = mode_ == "linear" ? 1 : 2;
    if (!antialiases_) return usual;
    const Integer wide = stretch.to.number() == 0
                             ? op_.computed_from(kX, ceiling(usual / stretch.scale))
                             : (usual * stretch.from + stretch.to - 1) / stretch.to;
    return op_.extent(maximum(wide, usual));
  }

  Value interpolate(Value x, const Stretch& stretch, Value at) const {
    const int64_t axis = stretch.axis;
    const Dim extent = x.shape()[axis];
    const Dim side = reach(stretch);
    const Value centre = reshape(at, {stretch.size, 1});
    const Value offsets = iota({kPosition, {2 * side}}, 0) - extent_of(side - 1, kPosition);
    const Value taps = floor(centre) + offsets;
    const Value distances = abs(taps - centre);
    Value weights = kernel(antialiases_ ? distances * minimum(stretch.scale, 1) : distances);
    if (excludes_outside_) {
      const Value is_inside = logical_and(taps >= 0, taps < extent_of(extent, kPosition));
      weights = select(is_inside, weights, 0);
    }
    if (excludes_outside_ || antialiases_) weights = weights / sum(weights, {1}, kKeepAxes);
    const Value neighbours = gather_along(x, clamped(taps, extent), axis);
    return sum(neighbours * along(cast(weights, x.dtype()), axis, neighbours.rank()), {axis + 1});
  }

  Operation& op_;
  bool is_old_;
  std::string mode_;
  std::string rounding_;
  std::string coordinates_;
  std::string policy_;
  double cubic_;
  double outside_;
  bool excludes_outside_;
  bool antialiases_;
};

Tensors resize(Operation& op) { return Resize(op).run(); }

}  // namespace

Operators resizing_operators() { return {{"Resize", 4, resize}, {"Upsample", 2, resize}}; }

}  // namespace lmc::onnx
