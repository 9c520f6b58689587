// Keeps what is computed in padding out of the gradients.
#pragma once

#include <unordered_set>

#include "compiler/builder/places.h"

namespace lmc {

/// Dropping a result is not enough: its gradient is then zero times a derivative, which is NaN if
/// the derivative is not finite. That does no harm while it stays at its place. So this adds a
/// select at each way out, which is where a value with places meets one without:
///
///   log(h) @ w * gain
/// becomes, with live(x) for select(is_live, x, 0),
///   live(live(log(live(h))) @ w) * live(gain)
class PaddingGuard {
 public:
  /// `is_live` has a bool for each place. The gradients of `sources` become zero in the padding.
  PaddingGuard(const Places& places, Value is_live, const Values& sources)
      : places_(places), is_live_(is_live), exposed_(sources.begin(), sources.end()) {}

  /// Takes nodes in order, once `places` has followed them all. The caller drops the padding of
  /// whatever results it uses.
  void guard(Node& node);

 private:
  void guard_scan(Node& node);
  /// Replaces `x`, which has the shape of `like`, by zeros in the padding.
  void clear(Value& x, Value like) const;

  const Places& places_;
  Value is_live_;
  std::unordered_set<Value> exposed_;  // to be cleared at each use
};

/// Whether a step's carries cannot grow past the finite numbers, and it is finite on them, with its
/// derivative. So it is for an LSTM, which then needs no guard. The first of the `arguments` are
/// the carries, which become `next`.
bool stays_finite(const Region& step, const Values& arguments, const Values& next);

}  // namespace lmc
