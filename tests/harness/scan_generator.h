#pragma once

#include <random>

#include "compiler/builder/builder.h"
#include "compiler/builder/scan.h"
#include "support/format.h"

namespace lmc::testing {

/// What the generators of seeded scans share.
class ScanGenerator {
 protected:
  ScanGenerator(EntryPoint& entry, int seed) : entry_(entry), seed_(seed), engine_(seed) {}

  EntryPoint& entry() const { return entry_; }
  int seed() const { return seed_; }
  bool chance(int one_in) { return engine_() % one_in == 0; }
  int64_t one_of(const Extents& choices) { return choices[engine_() % choices.size()]; }

  Value input(Shape shape) {
    return entry_.input(strf("x{}", inputs_++), {DType::kF32, std::move(shape)});
  }
  /// An input that gets a gradient.
  Value given(Shape shape) { return sources_.emplace_back(input(std::move(shape))); }

  ScanOptions ragged_options(const Dim& steps, const Dim& batch) {
    ScanOptions options{.reverse = chance(3)};
    if (chance(3)) options.lengths = cast(floor(7 + 7 * input({batch})), DType::kI32);
    if (chance(3)) options.resets = input({steps, batch}) > 0.6;
    return options;
  }

  /// Outputs the emits, perhaps the carries, and the gradients that follow from those.
  void finish(const Step& all) {
    Values results = all.emits;
    if (chance(2)) std::ranges::copy(all.carries, std::back_inserter(results));
    Value loss = constant(0, {DType::kF32});
    for (int i = 0; const Value result : results) {
      entry_.output(strf("result{}", i), result);
      loss = loss + sum(result * entry_.input(strf("probe{}", i++), result.type()));
    }
    for (int i = 0; const Value each : gradient(loss, sources_))
      entry_.output(strf("gradient{}", i++), each);
  }

 private:
  EntryPoint& entry_;
  int seed_;
  std::mt19937 engine_;
  Values sources_;
  int inputs_ = 0;
};

}  // namespace lmc::testing
