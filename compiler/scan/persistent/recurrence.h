#pragma once

#include <map>
#include <optional>

#include "compiler/analysis/segments.h"
#include "compiler/kernel/elements.h"
#include "compiler/kernel/storage.h"
#include "compiler/scan/strategy.h"

namespace lmc {

/// A scan as one thread of a persistent kernel sees it.
///
/// The thread has one row of the batch and one unit: element u of every segment of every value.
/// It keeps its share of the carries in registers, and all that it computes is a scalar formula,
/// except where a product or a reduction mixes the units of a row. Those are the exchanges.
/// Every thread computes the segments of width 1, so that they can be broadcast.
struct Recurrence {
  /// This thread's element of one segment.
  struct Part {
    Segment segment;
    ScalarId scalar;
  };

  struct Carry {
    ScalarId current;
    ScalarId initial;
    ScalarId next;
  };

  struct Weights {
    int argument;
    int64_t offset;
    int64_t operand_stride;  ///< from one column of the operand to the next
    int64_t result_stride;
  };

  struct Exchange {
    DType dtype;  ///< of the operand
    int level;    ///< of its results; exchanges of one level overlap
    std::vector<Part> operand;
    std::vector<Part> results;
    std::optional<Weights> weights;  ///< for a product
    std::optional<Reducer> reducer;  ///< for a reduction
    /// A sum's second result is then the sum of the squared distances from the row's mean.
    bool has_moments = false;

    int64_t operand_width() const {
      return operand.back().segment.start + operand.back().segment.width;
    }
    int64_t result_width() const {
      return results.back().segment.start + results.back().segment.width;
    }
    int64_t weight_count() const { return weights ? operand_width() * result_width() : 0; }
  };

  struct Output {
    int64_t width;
    Store store;
  };

  /// Both throw Unfit. A sketch has the same structure, but no real addresses.
  static Recurrence of(Scan scan, const Storage& storage);
  static Recurrence sketch(Scan scan);

  const Node* node = nullptr;
  /// At their bounds, which the tiling is for. The variables `time` and `row` have a call's.
  int64_t steps = 0;
  int64_t rows = 0;
  bool reverse = false;

  ScalarGraph graph;
  ScalarId time = 0;
  ScalarId row = 0;
  ScalarId state = 0;  ///< no value: whatever a carry or an exchange feeds depends on it
  std::map<int64_t, ScalarId> units;  ///< the variable for each width of segment

  std::vector<Carry> carries;
  std::vector<Exchange> exchanges;
  std::vector<Output> emits;
  std::vector<Output> finals;
};

}  // namespace lmc
