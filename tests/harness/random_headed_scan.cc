#include "tests/harness/random_headed_scan.h"

#include <cmath>

#include "compiler/builder/layers.h"
#include "compiler/ops/checks.h"
#include "tests/harness/scan_generator.h"

namespace lmc::testing {
namespace {

class Generator : ScanGenerator {
 public:
  Generator(Builder& model, EntryPoint& entry, int seed)
      : ScanGenerator(entry, seed),
        steps_(model.dimension("steps", one_of({2, 7, 13}))),
        rows_{model.dimension("batch", one_of({2, 5, 19}))},
        groups_(one_of({2, 5, 16})),
        group_(one_of({7, 12, 32})),
        units_(groups_ * group_),
        has_heads_(seed % 4 != 1) {
    if (has_heads_) rows_.emplace_back(one_of({2, 3}));
  }

  void record() {
    const bool are_shared = !has_heads_ || chance(3);
    const Shape own = are_shared ? Shape{} : Shape{rows_[1]};
    weights_ = given(joined(own, {units_, 2 * units_})) / std::sqrt(units_);
    if (seed() % 4 == 1 || seed() % 4 == 2)
      memory_ = given(joined(rows_, {one_of({17, 50}), units_}));
    probe_ = given({units_});
    const ScanOptions options = ragged_options(steps_, rows_[0]);
    const bool is_flat = has_heads_ && seed() % 8 == 4;
    const Shape state = is_flat ? Shape{rows_[0], rows_[1] * units_} : joined(rows_, {units_});
    finish(scan(
        {given(state)}, {given(joined({steps_}, state))},
        [&](Value h, Value x) { return is_flat ? flat_step(h, x) : step(h, x); }, options));
  }

 private:
  /// Only its matmul sees the heads, and each gate has all of them.
  Step flat_step(Value h, Value x) const {
    const Value weights = broadcast(weights_, {rows_[1], units_, 2 * units_});
    const Value mixed = einsum("bhk,hkgn->bghn", {reshape(h, joined(rows_, {units_})),
                                                  reshape(weights, {rows_[1], units_, 2, units_})});
    const Values gates = split(reshape(mixed, {rows_[0], 2 * h.shape()[1]}), 2);
    h = h + sigmoid(gates[1]) * (tanh(gates[0] + x) - h);
    return {{h}, {h * x}};
  }

  Step step(Value h, Value x) {
    const Values gates = split(
        weights_.rank() == 2 ? matmul(h, weights_) : einsum("bhk,hkn->bhn", {h, weights_}), 2);
    Value update = tanh(gates[0] + x);
    if (memory_) update = update + attend(update);
    if (seed() % 2 == 1)
      update = reshape(softmax(reshape(update, joined(rows_, {groups_, group_}))), h.shape());
    if (chance(3)) update = update - mean(update, {-1}, kKeepAxes);
    h = h + sigmoid(gates[1]) * (update - h);
    return {{h}, {h * probe_}};
  }

  Value attend(Value query) const {
    const Value terms = tanh(memory_ + reshape(query, joined(rows_, {1, units_})));
    const Value weights = softmax(sum(terms * probe_, {-1}) / std::sqrt(units_));
    return sum(reshape(weights, joined(weights.shape(), {1})) * memory_, {-2});
  }

  Dim steps_;
  Shape rows_;
  int64_t groups_, group_, units_;
  bool has_heads_;
  Value weights_, memory_, probe_;
};

}  // namespace

Module record_random_headed_scan(int seed) {
  Builder model;
  model.entry_point("run", [&](EntryPoint& entry) { Generator(model, entry, seed).record(); });
  return model.finish();
}

}  // namespace lmc::testing
