#include "tests/harness/random_linear_scan.h"

#include "compiler/builder/layers.h"
#include "tests/harness/scan_generator.h"

namespace lmc::testing {
namespace {

class Generator : ScanGenerator {
 public:
  Generator(Builder& model, EntryPoint& entry, int seed)
      : ScanGenerator(entry, seed),
        steps_(model.dimension("steps", one_of({9, 50, 67, 131}))),
        batch_(model.dimension("batch", one_of({1, 3, 34}))),
        units_(one_of({1, 5, 12})) {}

  void record() {
    const ScanOptions options = ragged_options(steps_, batch_);
    const Value x = given({steps_, batch_, units_});
    switch (seed() % 4) {
      case 0:
        return finish(gated(x, options));
      case 1:
        return finish(filter(x, options));
      case 2:
        return finish(by_matrix(x, options));
      default:
        return finish(with_modes(x, options));
    }
  }

 private:
  Step gated(Value xs, const ScanOptions& options) {
    const Value rate = given({units_});
    const auto step = [&](Value h, Value x, Value both) -> Step {
      const Values gates = split(sigmoid(both), 2);
      h = chance(2) ? h + gates[0] * (x - h) : h / (1 + gates[0] * exp(rate)) - x;
      return {{h}, {tanh(h) * gates[1]}};
    };
    return scan({given({batch_, units_})}, {xs, given({steps_, batch_, 2 * units_})}, step,
                options);
  }

  Step filter(Value xs, const ScanOptions& options) {
    const Value pole = 0.4 * given({units_});
    const auto step = [&](Value s, Value t, Value x, Value a) -> Step {
      const Value y = x + s;
      return {{t - 0.5 * a * y, x - pole * y}, {y}};
    };
    return scan({given({batch_, units_}), given({batch_, units_})},
                {xs, given({steps_, batch_, 1})}, step, options);
  }

  Step by_matrix(Value xs, const ScanOptions& options) {
    const Dim order = one_of({2, 3});
    const Value shared = 0.3 * given({order, order});
    const Value entry = given({units_, order});
    const auto step = [&](Value h, Value x, Value a) -> Step {
      h = (chance(2) ? matmul(h, shared) : einsum("bij,bj->bi", {0.3 * a, h})) + matmul(x, entry);
      return {{h}, {h * h}};
    };
    return scan({given({batch_, order})}, {xs, given({steps_, batch_, order, order})}, step,
                options);
  }

  Step with_modes(Value xs, const ScanOptions& options) {
    const Dim modes = one_of({3, 16});
    const Value rates = exp(given({units_, modes}));
    const auto step = [&](Value h, Value x, Value c) -> Step {
      x = reshape(x, {batch_, units_, 1});
      h = exp(-softplus(x) * rates) * h + x * c;
      return {{h}, {sum(h * c, {2})}};
    };
    return scan({given({batch_, units_, modes})}, {xs, given({steps_, batch_, 1, modes})}, step,
                options);
  }

  Dim steps_, batch_, units_;
};

}  // namespace

Module record_random_linear_scan(int seed) {
  Builder model;
  model.entry_point("run", [&](EntryPoint& entry) { Generator(model, entry, seed).record(); });
  return model.finish();
}

}  // namespace lmc::testing
