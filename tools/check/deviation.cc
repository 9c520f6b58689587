#include "tools/check/deviation.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "support/error.h"

namespace lmc {

double tolerance_of(Precision precision) {
  switch (precision) {
    case Precision::kF64:
      return 1e-9;
    case Precision::kF32:
      return 1e-4;
    case Precision::kTF32:
    case Precision::kF16:
      return 5e-3;
    case Precision::kInt8:
      return 5e-2;
    case Precision::kBF16:
      break;
  }
  return 2e-2;
}

Deviation Deviation::measure(const Elements& actual, const Elements& expected,
                             const Elements& start, double rounding) {
  if (actual.size() != expected.size()) {
    throw InternalError("cannot compare {} elements with {}", actual.size(), expected.size());
  }
  Deviation result;
  for (size_t i = 0; i < actual.size(); ++i) {
    const double origin = start.empty() ? 0 : start[i];
    const double wanted = expected[i] - origin;
    const double slack = wanted == 0 ? 0 : rounding * std::abs(expected[i]);
    const double gap = std::abs(actual[i] - expected[i]);
    const double error =
        std::isfinite(gap) ? std::max(gap - slack, 0.0) : std::numeric_limits<double>::infinity();
    result.error += error * error;
    result.size += wanted * wanted;
    result.uncounted += slack * slack;
    result.largest = std::max(result.largest, std::abs(wanted));
    if (error <= result.worst_error) continue;
    result.worst_error = error;
    result.worst_index = static_cast<int64_t>(i);
    result.worst_actual = actual[i] - origin;
    result.worst_expected = wanted;
  }
  for (double* squares : {&result.error, &result.size, &result.uncounted}) {
    *squares = std::sqrt(*squares);
  }
  return result;
}

double Deviation::relative() const {
  if (worst_error == 0 || std::isinf(worst_error)) return worst_error;
  return std::max(error / size, worst_error / largest / 4);
}

}  // namespace lmc
