#include "tests/harness/random_scan.h"

#include <cmath>
#include <random>

#include "compiler/builder/layers.h"
#include "compiler/builder/scan.h"
#include "compiler/ir/rewrite.h"
#include "compiler/ops/scan.h"
#include "support/format.h"

namespace lmc::testing {
namespace {

int64_t width_of(Value x) { return x.shape().back().extent(); }

// No expression draws twice, as C++ would leave the order to the compiler.
class Generator {
 public:
  Generator(EntryPoint& entry, int seed, Kinks kinks)
      : entry_(entry), engine_(seed), has_kinks_(kinks == Kinks::kAllowed) {}

  /// With the dimensions of `model`, unless that is null.
  void record(Builder* model) {
    steps_ = one_of({2, 3, 4, 5, 7, 11});
    batch_ = one_of({1, 2, 3, 8, 13, 20, 37});
    if (model) {
      steps_ = model->dimension("steps", steps_.extent());
      batch_ = model->dimension("batch", batch_.extent());
    }
    widths_ = {one_of({9, 16, 33, 64, 97, 200, 257}), one_of({5, 12, 17, 40, 130})};
    Values initial;
    for (int count = 1 + below(3); count > 0; --count) {
      initial.push_back(input("initial", {batch_, initial.empty() ? widths_[0] : one_of(widths_)}));
    }
    const ScanOptions options{.reverse = below(3) == 0, .steps = steps_};
    const Step results =
        scan(initial, {}, ScanBody([&](const Values& carries) { return step(carries); }), options);

    Value loss = constant(0, {DType::kF32});
    for (const Values& group : {results.carries, results.emits}) {
      for (Value result : group) {
        entry_.output(name("result"), result);
        loss = loss + sum(result * entry_.input(name("probe"), result.type()));
      }
    }
    for (Value each : gradient(loss, sources_)) entry_.output(each.name(), each);
  }

 private:
  /// A chain of stages, each of which may also use any earlier value.
  Step step(const Values& carries) {
    pool_ = carries;
    Value x = product(carries, one_of(widths_));
    for (int stages = 2 + below(5); stages > 0; --stages) {
      pool_.push_back(x);
      x = stage(x);
    }
    pool_.push_back(x);
    Step result{.emits = {x}};
    if (below(2) == 0) result.emits.push_back(concat({one_of(pool_), x}));
    for (Value carry : carries) {
      const Value news = width_of(carry) == width_of(x) ? x : product({x}, width_of(carry));
      result.carries.push_back(below(2) == 0 ? tanh(news) : blend(carry, news));
    }
    return result;
  }

  Value stage(Value x) {
    switch (below(8)) {
      case 0:
        return product({x}, one_of(widths_));
      case 1: {
        const Value other = one_of(pool_);
        return product({x, other}, one_of(widths_));
      }
      case 2:
        return masked(x);
      case 3:
        return with_row_sum(x);
      case 4:
        return with_row_max(x);
      case 5:
        return side_by_side(x);
      default:
        return pointwise(x);
    }
  }

  /// One to four gates of this width, from one product of all the operands or from one of each.
  Value product(const Values& operands, int64_t width) {
    const int64_t count = 1 + below(4);
    Value total = below(2) == 0 ? sequence(count * width) : per_unit(count * width, -0.5, 0.5);
    for (Value x : below(2) == 0 && operands.size() > 1 ? Values{concat(operands)} : operands) {
      const double bound = 1.25 / std::sqrt(width_of(x) * std::ssize(operands));
      total = total + (below(2) == 0
                           ? matmul(x, parameter({width_of(x), count * width}, -bound, bound))
                           : linear(x, parameter({count * width, width_of(x)}, -bound, bound)));
    }
    const Values gates = split(total, count);
    Value y = tanh(gates[0]);
    if (count > 1) y = 1.5 * sigmoid(gates[1]) * y;
    if (count > 2) y = y + sigmoid(gates[2]) * like(y);
    if (count > 3) y = 1.5 * sigmoid(gates[3]) * tanh(y);
    return y;
  }

  Value pointwise(Value x) {
    const Value other = like(x);
    switch (below(has_kinks_ ? 6 : 4)) {
      case 0:
        return blend(x, other);
      case 1:
        return 1.5 * x * rsqrt(1 + other * other);
      case 2:
        return log(1 + exp(2 * x)) - 0.7;
      case 3:
        return x / sqrt(0.5 + x * x) * per_unit(width_of(x), 0.5, 1.5);
      case 4:
        return maximum(x, 0.5 * other - 0.25);
      default:
        return abs(x + 0.125) - 0.5;
    }
  }

  Value masked(Value x) {
    if (below(2) == 0) return dropout(entry_, x, 0.25);
    return select(entry_.random_mask(x.shape(), 0.75), x, like(x));
  }

  Value with_row_sum(Value x) {
    switch (below(3)) {
      case 0:
        return 0.7 * layer_norm(x, per_unit(width_of(x), 0.5, 1.5), 0.25);
      case 1:
        return 0.7 * x * rsqrt(0.25 + mean(x * x, {-1}, kKeepAxes));
      default:
        return x * (0.5 + mean(sigmoid(one_of(pool_)), {-1}, kKeepAxes));
    }
  }

  Value with_row_max(Value x) {
    // The offsets break ties, such as the zeros of a mask.
    const Value scores = x + per_unit(width_of(x), -0.5, 0.5);
    const Value top = max(scores, {-1}, kKeepAxes);
    if (has_kinks_) return x - 0.25 * top;
    const Value weights = exp(scores - top);
    return tanh(weights / mean(weights, {-1}, kKeepAxes) - 1);
  }

  /// Works on two values as one, and takes them apart again.
  Value side_by_side(Value x) {
    const Value both = concat({like(x), x});
    const auto [left, right] = split<2>(tanh(both * per_unit(width_of(both), 0.5, 1.5)));
    return right + 0.5 * left;
  }

  Value blend(Value a, Value b) {
    const Value share = sigmoid(per_unit(width_of(a), -1, 1) + a);
    return share * a + (1 - share) * b;
  }

  /// Another value of the same width.
  Value like(Value x) {
    Values fitting;
    std::ranges::copy_if(pool_, std::back_inserter(fitting),
                         [&](Value y) { return y != x && width_of(y) == width_of(x); });
    return fitting.empty() ? sequence(width_of(x)) : one_of(fitting);
  }

  Value sequence(int64_t width) {
    return Scan(*InsertionPoint::current().region().owner)
        .add_sequence(input("sequence", {steps_, batch_, width}));
  }
  Value per_unit(int64_t width, double low, double high) { return parameter({width}, low, high); }
  Value parameter(Shape shape, double low, double high) {
    const std::string label = name("weight");
    return sources_.emplace_back(
        entry_.parameter(label, std::move(shape), uniform(low, high)).named(label));
  }
  Value input(std::string_view kind, Shape shape) {
    return sources_.emplace_back(entry_.input(name(kind), {DType::kF32, std::move(shape)}));
  }
  std::string name(std::string_view kind) { return strf("{}{}", kind, names_++); }

  int below(size_t limit) { return static_cast<int>(engine_() % limit); }
  template <class T = int64_t>
  T one_of(const std::vector<T>& choices) {
    return choices[below(choices.size())];
  }

  EntryPoint& entry_;
  std::mt19937 engine_;
  bool has_kinks_;
  Dim steps_;
  Dim batch_;
  Extents widths_;
  Values pool_;     // what the body has computed so far
  Values sources_;  // all that has a gradient
  int names_ = 0;
};

}  // namespace

Module record_random_scan(int seed, Kinks kinks, bool has_dimensions) {
  Builder model;
  model.entry_point("run", [&](EntryPoint& entry) {
    Generator(entry, seed, kinks).record(has_dimensions ? &model : nullptr);
  });
  return model.finish();
}

}  // namespace lmc::testing
