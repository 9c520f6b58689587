#pragma once

#include <string>
#include <vector>

#include "compiler/ir/module.h"
#include "tools/check/deviation.h"
#include "tools/check/input_ranges.h"
#include "tools/check/sensitivity.h"

namespace lmc {

struct ComparisonOptions {
  Precision precision = Precision::kF32;  ///< of the subject
  double tolerance = 0;
  InputRanges ranges;  ///< replace those that are inferred
  /// With this, a call that misses the tolerance is repeated on the reference with relative errors
  /// of that size, which shows how sensitive its results are.
  double noise = 0;
  std::map<std::string, NamedElements> fixed;  ///< for an entry point, inputs that are not drawn
};

/// One result of one call.
struct Finding {
  std::string entry;
  int call = 0;      ///< from 1
  std::string what;  ///< "output loss", "state h" or "change in decoder.bias"
  Type type;
  Deviation deviation;
  double tolerance = 0;
  double sensitivity = 0;

  Verdict verdict() const { return judge(deviation.relative(), tolerance, sensitivity); }
  bool differs() const { return verdict() == Verdict::kDiffers; }
  /// "the output loss of call 1 of @step differs ...", with the worst element.
  std::string explain() const;
};

Verdict worst_verdict(const std::vector<Finding>& findings);

/// Calls each function of a module, whose dimensions are bound, twice on both executors, with the
/// same seeded inputs. Returns how far apart their outputs, stored state and parameter changes are.
///
/// The reference starts each call from the subject's globals, so a finding holds the error of that
/// call alone. The subject keeps its own, so a stale copy of a weight shows.
///
/// A usual step changes a weight by little more than its rounding. So if a function has the input
/// `learning_rate`, its first call only trains, and its second takes a huge step that shows the
/// gradient to full precision, and is then undone.
std::vector<Finding> compare_executors(Module& module, Executor& subject, Executor& reference,
                                       const ComparisonOptions& options);

}  // namespace lmc
