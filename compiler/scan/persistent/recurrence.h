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
/// The thread has one row of the batch, one head and one unit: element u of every segment of every
/// value. It keeps its share of the carries in registers, and all that it computes is a scalar
/// formula, except where a product or a reduction mixes the units of a row. Those are the
/// exchanges. Every thread computes the segments of width 1, so that they can be broadcast.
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
    int64_t head_stride;
  };

  /// A reduction over one axis of [batch, m, n], whose terms are a formula of some vectors and of
  /// memory, as attention's scores and its context are. The vectors are the exchange's operand.
  struct Terms {
    /// Starts the pattern of a vector's element.
    static constexpr std::string_view kOperand = "operand(";

    ScalarId row;
    ScalarId unit;   ///< of the result
    ScalarId index;  ///< along the axis that is reduced
    ScalarId term;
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
    int64_t group = 0;  ///< for a reduction of each run of so many units, which one block owns
    std::optional<Terms> terms;

    bool reduces_rows() const { return reducer && !terms && group == 0; }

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

  /// As in Scalar::variables.
  uint64_t variables_of_terms() const;

  const Node* node = nullptr;
  /// At their bounds, which the tiling is for. The variables `time` and `row` have a call's.
  int64_t steps = 0;
  int64_t rows = 0;
  int64_t heads = 1;
  bool reverse = false;

  ScalarGraph graph;
  ScalarId time = 0;
  ScalarId row = 0;
  ScalarId head = 0;
  ScalarId state = 0;  ///< no value: whatever a carry or an exchange feeds depends on it
  std::map<int64_t, ScalarId> units;  ///< the variable for each width of segment

  std::vector<Carry> carries;
  std::vector<Exchange> exchanges;
  std::vector<Output> emits;
  std::vector<Output> finals;
};

}  // namespace lmc
