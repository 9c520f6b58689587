#include "compiler/scan/chunked/tiled_chunk.h"

#include <algorithm>
#include <unordered_map>

#include "compiler/analysis/constants.h"
#include "compiler/analysis/dataflow.h"
#include "compiler/analysis/node_kinds.h"
#include "compiler/ir/rewrite.h"
#include "compiler/ops/ops.h"

namespace lmc {
namespace {

constexpr double kLeastDecay = 1e-30;
// Its exponential is 0 in f32, and a chunk's sum of it keeps three decimals.
constexpr double kLogOfZero = -104;

Value plus(Value a, Value b) { return a && b ? a + b : a ? a : b; }

bool keeps_signs(const Node& node) {
  return only_rearranges(node) ||
         (node.op().is_elementwise() && node.op().linear != Linear::kNowhere && !node.is(kNegate) &&
          !node.is(kSubtract));
}

/// Null for 0.
Value exponent_of(Value decay) {
  const Node* node = decay.node();
  if (constant_value(decay) == 1.0) return {};
  if (decay.made_by(kExp)) return node->operand(0);
  if (decay.made_by(kMultiply))
    return plus(exponent_of(node->operand(0)), exponent_of(node->operand(1)));
  if (node && is_view(*node)) {
    const Value inner = exponent_of(node->operand(0));
    return inner ? create(node->op(), {inner}, node->attributes, decay.type()).result() : inner;
  }
  const Value is_zero = decay < kLeastDecay;
  return select(is_zero, kLogOfZero, log(select(is_zero, 1, decay)));
}

class TiledChunk {
 public:
  TiledChunk(const ChunkForm& form, Value state, DType rounded)
      : form_(form),
        state_(state),
        rounded_(rounded),
        length_(form.log_decay.shape()[0].extent()),
        width_(form.log_decay.shape()[1].extent()),
        row_(iota({DType::kI32, {length_, length_}}, 0)),
        column_(iota({DType::kI32, {length_, length_}}, 1)),
        is_later_(form.reverse ? row_ < column_ : column_ < row_),
        after_(running_sums(form.log_decay)),
        before_(after_ - form.log_decay),
        total_(slice(after_, 0, form.reverse ? 0 : length_ - 1, 1)) {}

  ChunkStep record() {
    for (const ChunkForm::Outer& outer : form_.outers) written_.push_back(outer.row.value);
    for (size_t i = 0; i < written_.size(); ++i) {
      const auto& [key, row] = form_.outers[i];
      if (!row.query) continue;
      written_[i] = {};
      written_[i] = solve(scores(row.query, key), plus(read(row.query), row.value));
    }
    ChunkStep step{reshape(exp(total_), {width_, 1}) * state_};
    const Value rest = exp(total_ - after_);
    for (size_t i = 0; i < written_.size(); ++i) {
      const Value key = form_.outers[i].key;
      if (!written_[i]) continue;
      step.state = step.state + (width_ == 1 ? matmul(transpose(key), rest * written_[i])
                                             : matmul(transpose(rest * key), written_[i]));
    }
    for (const Value query : form_.queries) step.reads.push_back(read(query));
    return step;
  }

 private:
  /// Many matmuls give it, and it is small, so the gradient does not compute it again.
  Value saved(Value x) const {
    x.node()->notes.saved_as = rounded_;
    return x;
  }

  Value running_sums(Value x) const {
    const Value is_included = logical_or(is_later_, equal(row_, column_));
    if (width_ == 1) return sum(select(is_included, transpose(x), 0), {1}, kKeepAxes);
    // Tensor cores take each number as two rounded ones.
    const auto times = [&](Value ones, Value y) {
      const Value high = widened(cast(y, rounded_));
      return matmul(ones, high) + matmul(ones, y - high);
    };
    const Value triangle = cast(is_included, x.dtype());
    return custom_gradient(times(triangle, x), {x}, [&](Value /*y*/, Value dy) {
      return Values{times(transpose(triangle), dy)};
    });
  }

  /// From the first state, and from what is written so far.
  Value read(Value query) {
    if (!so_far_) so_far_ = exp(before_);
    Value sum = width_ == 1 ? so_far_ * matmul(query, state_) : matmul(so_far_ * query, state_);
    for (size_t i = 0; i < written_.size(); ++i) {
      if (written_[i]) sum = sum + matmul(scores(query, form_.outers[i].key), written_[i]);
    }
    return sum;
  }

  /// Whether a row and a column lie in different spans of that many steps.
  Value are_apart(int64_t span) const {
    return not_equal(quotient(row_, span), quotient(column_, span));
  }

  /// [t, s]: how much of what step s writes step t reads.
  Value scores(Value query, Value key) {
    Value all = matmul(query, transpose(key));
    if (width_ == 1) {
      if (!between_) between_ = exp(select(is_later_, before_ - transpose(after_), kLogOfZero));
      return all * between_;
    }
    // No decay lies between neighbours. Two factors of 1 would give it a gradient by rounding.
    const Value has_decay = logical_or(row_ > column_ + 1, column_ > row_ + 1);
    for (int64_t half = 2; half < length_; half *= 2) {
      const Value factor = to_the_middle(half);
      all = select(logical_and(are_apart(half), has_decay),
                   matmul(factor * query, transpose(factor * key)), all);
    }
    return saved(select(is_later_, all, 0));
  }

  /// Each step's decay to or from the middle of its span of two halves. The middle's own sum
  /// cancels in each score, so it has no gradient.
  Value to_the_middle(int64_t half) {
    if (factors_.contains(half)) return factors_.at(half);
    const Shape spans{length_ / (2 * half), 2 * half, width_};
    const Value last_early =
        slice(reshape(stop_gradient(after_), spans), 1, form_.reverse ? half : half - 1, 1);
    const Value middle = reshape(broadcast(last_early, spans), after_.shape());
    const Value step = iota({DType::kI32, after_.shape()}, 0);
    const Value is_upper = not_equal(quotient(step, half), 2 * quotient(step, 2 * half));
    const Value is_late = form_.reverse ? logical_not(is_upper) : is_upper;
    return factors_[half] = exp(select(is_late, before_ - middle, middle - after_));
  }

  /// (I - scores)^-1 x
  Value solve(Value scores, Value x) const {
    Value inverse = select(are_apart(2), 0, scores) + cast(equal(row_, column_), x.dtype());
    for (int64_t half = 2; half < length_; half *= 2) {
      const Value across =
          select(logical_and(are_apart(half), logical_not(are_apart(2 * half))), scores, 0);
      inverse = inverse + matmul(matmul(inverse, across), inverse);
    }
    inverse = saved(inverse);
    return custom_gradient(matmul(inverse, x), {x, scores}, [&](Value y, Value dy) {
      const Value dx = matmul(transpose(inverse), dy);
      return Values{dx, matmul(dx, transpose(y))};
    });
  }

  const ChunkForm& form_;
  Value state_;
  DType rounded_;
  int64_t length_;
  int64_t width_;  // of a decay
  Value row_, column_, is_later_;
  Value after_, before_, total_;  // sums of log-decays: with a step's own, without it, and of all
  Value so_far_, between_;
  std::unordered_map<int64_t, Value> factors_;
  Values written_;  // by each outer product's key
};

}  // namespace

ChunkStep record_tiled_chunk(const ChunkForm& form, Value state, DType rounded) {
  return TiledChunk(form, state, rounded).record();
}

Value log_of_decay(Value decay) {
  const Value exponent = exponent_of(decay);
  return exponent ? select(exponent < kLogOfZero, kLogOfZero, exponent) : zeros(decay.type());
}

bool is_exponential(Value decay) {
  const auto is = [](Value x, double number) { return constant_value(base_of(x)) == number; };
  bool is_so = true;
  reachable({decay}, [&](Value x) -> Values {
    if (x.dtype() == DType::kBool || x.made_by(kExp) || x.made_by(kSigmoid) ||
        constant_value(x).value_or(-1) >= 0)
      return {};
    const Node* node = x.node();
    if (x.made_by(kSubtract)) {
      if (is(node->operand(1), 0)) return {node->operand(0)};
      is_so &= is(node->operand(0), 1) && base_of(node->operand(1)).made_by(kSigmoid);
      return {};
    }
    is_so &=
        node ? keeps_signs(*node) : x.region()->owner && sequence_of(Scan(*x.region()->owner), x);
    return is_so ? sources(x) : Values();
  });
  return is_so;
}

}  // namespace lmc
