#pragma once

#include <vector>

#include "compiler/ops/scan.h"
#include "compiler/scan/chunked/state_axes.h"

namespace lmc {

/// A step as a linear function of its matrix state S, which is the state before the step:
///
///   next S = Diag(decay) S + sum of key (S' query + value)'
///
/// The coefficients are values of the body that do not depend on S. They have the state's standard
/// order of axes, with an extent of 1 wherever they are the same all along one. Null is zero.
struct LinearForm {
  /// S' query + value
  struct Row {
    Value query;
    Value value;
  };
  struct Outer {
    Value key;
    Row row;
  };
  /// A value of the body through which S reaches the emits or other carries.
  struct Read {
    Value result;
    StateAxes axes;
    Row row;
    /// 1 for the rows where selects let S through, and else 0; null if they always do. The gradient
    /// of any other row may be NaN, and must not reach S.
    Value reached;
    bool is_of_next = false;  ///< Its row has the next S in place of S.
  };

  size_t carry;
  StateAxes axes;
  Value decay;
  std::vector<Outer> outers;
  std::vector<Read> reads;
  /// The same, but of the next S where the body reads that. Their rows then hold no update.
  std::vector<Read> short_reads;

  /// Proves the form from the body, whether that is spelled in contractions or in products and
  /// sums. It rewrites the body and adds the coefficients to it. Throws Unfit with the op in the
  /// way.
  static LinearForm of(Scan scan, size_t carry);

  /// The outer products that read the state.
  int64_t feedbacks() const;
  /// "%s decays by a vector, gains 2 outer products (1 of a read of itself), and has 1 read"
  std::string describe(Scan scan) const;
};

/// A null scale stands for 1, and any other null for 0.
Value plus(Value a, Value b);
Value scaled(Value scale, Value x);

/// Of a coefficient.
inline bool varies_by_key(Value standard) { return standard.shape().end()[-2] != 1; }

}  // namespace lmc
