#include "tests/harness/random_matrix_scan.h"

#include "compiler/builder/layers.h"
#include "compiler/ops/checks.h"
#include "tests/harness/scan_generator.h"

namespace lmc::testing {
namespace {

Value column(Value x) { return reshape(x, joined(x.shape(), {1})); }
Value read(Value s, Value key) { return einsum("bhk,bhkv->bhv", {key, s}); }
Value outer(Value key, Value value) { return einsum("bhk,bhv->bhkv", {key, value}); }

// It is not linear, so it must see the sum over all rows and heads.
Value with_squashed_gradient(Value x) {
  return custom_gradient(x, {x}, [](Value /*y*/, Value dy) { return Values{tanh(dy)}; });
}

class Generator : ScanGenerator {
 public:
  Generator(Builder& model, EntryPoint& entry, int seed)
      : ScanGenerator(entry, seed),
        steps_(model.dimension("steps", one_of({1, 7, 13, 18, 23}))),
        batch_(model.dimension("batch", one_of({1, 2, 3, 5}))),
        heads_(one_of({1, 2, 3, 6})),
        keys_(one_of({3, 17, 32})),
        values_(one_of({5, 33, 128})) {}

  void record() {
    rates_ = given({heads_, keys_, values_});
    offset_ = given({values_});
    const Values carries{given({batch_, heads_, keys_, values_}), given({batch_, heads_, keys_})};
    const Dim key_heads = chance(3) ? 1 : heads_;
    const Values sequences{given({steps_, batch_, heads_, keys_}),
                           given({steps_, batch_, key_heads, keys_}),
                           given({steps_, batch_, heads_, values_})};
    const ScanOptions options = ragged_options(steps_, batch_);
    finish(scan(
        carries, sequences,
        [&](Value s, Value n, Value q, Value k, Value v) { return step(s, n, q, k, v); }, options));
  }

 private:
  Step step(Value s, Value n, Value q, Value k, Value v) {
    k = broadcast(k, q.shape()) * rsqrt(extent_of(keys_, DType::kF32));
    s = decay(q, v) * s;
    if (chance(2)) v = v - read(s, k);
    if (chance(4)) v = dropout(entry(), v, 0.25);
    s = s + outer(k, v + (seed() % 5 == 2 ? with_squashed_gradient(offset_) : offset_));
    if (chance(4)) s = tanh(s);
    if (chance(5)) s = 0.5 * (s + mean(s, {1}, kKeepAxes));
    n = 0.5 * n + (chance(2) ? k : mean(s, {3}));
    Values emits{chance(2) ? read(s, q) : softmax(sum(s * column(n), {2}))};
    if (chance(2)) emits.push_back(sum(n * q, {2}));
    return {{s, n}, emits};
  }

  Value decay(Value q, Value v) {
    switch (one_of({0, 1, 2, 3})) {
      case 0:
        return column(sigmoid(mean(q, {2}, kKeepAxes)));
      case 1:
        return column(sigmoid(q));
      case 2:
        return reshape(tanh(v), {batch_, heads_, 1, values_});
      default:
        return exp(-column(softplus(q)) * exp(rates_));
    }
  }

  Dim steps_, batch_, heads_, keys_, values_;
  Value rates_, offset_;
};

}  // namespace

Module record_random_matrix_scan(int seed) {
  Builder model;
  model.entry_point("run", [&](EntryPoint& entry) { Generator(model, entry, seed).record(); });
  return model.finish();
}

}  // namespace lmc::testing
