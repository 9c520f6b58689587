#include "compiler/builder/sampling.h"

#include <cstdint>
#include <limits>

#include "compiler/ir/origin.h"
#include "compiler/ops/checks.h"

namespace lmc {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();
/// A class this far below the likeliest has a probability of 0 in f32.
constexpr double kLowestGap = -128;
// Together these narrow a range by 2^32, which is past the last bit of a logit.
constexpr int64_t kCandidates = 16;
constexpr int kRounds = 8;

/// Drops all but the highest gaps whose weights add up to `needed`. There is no sort, which a GPU
/// does badly: each round tries evenly spaced thresholds, and goes on from the highest that leaves
/// enough.
Value keep_highest(Value gaps, Value weights, Value needed) {
  const Value rank = iota({gaps.dtype(), {kCandidates}}, 0);
  Value threshold = min(select(gaps > kLowestGap, gaps, 0), {0});
  Value spacing = threshold * (-1.0 / (kCandidates - 1));
  for (int round = 0; round < kRounds; ++round) {
    const Value candidates = threshold + rank * spacing;
    const Value is_kept = gaps >= reshape(candidates, {kCandidates, 1});
    const Value is_enough = sum(select(is_kept, weights, 0), {1}) >= needed;
    threshold = max(select(is_enough, candidates, threshold), {0});
    spacing = spacing * (1.0 / kCandidates);
  }
  return select(gaps >= threshold, gaps, -kInfinity);
}

}  // namespace

Value argmax(Value x) {
  const Origin origin("argmax");
  // A row's maximum is NaN if any element is, and then no element equals it.
  const Value is_best = select(equal(x, x), equal(x, max(x, {-1}, kKeepAxes)), 1);
  const Value past_the_end = extent_of(x.shape().back(), DType::kI32);
  return min(select(is_best, iota({DType::kI32, x.shape()}, -1), past_the_end), {-1});
}

Value sample(EntryPoint& entry, Value logits, Value temperature, Value top_k, Value top_p) {
  const Origin origin("sample");
  if (logits.rank() != 1) throw Error("sample: {} is not [classes]", describe(logits));
  const Value is_random = temperature > 0;
  Value gaps = (logits - max(logits, {0})) / select(is_random, temperature, 1);
  gaps = keep_highest(gaps, constant(1, gaps.type()), cast(maximum(top_k, 1), gaps.dtype()));
  const Value masses = exp(gaps);
  // Rounding in the sums must not cost a top_p of 1 its rarest classes.
  gaps = keep_highest(gaps, masses, select(top_p < 1, maximum(top_p * sum(masses), 1), kInfinity));

  // With Gumbel noise, each class is the largest as often as the softmax says.
  const Value noise = -log(-log(maximum(entry.random_uniform(gaps.shape()), 0x1p-25)));
  return argmax(gaps + select(is_random, noise, 0));
}

}  // namespace lmc
