#pragma once

#include <list>

#include "runtime/core/bound_views.h"
#include "runtime/core/device.h"
#include "runtime/core/plan.h"

namespace lmc::runtime {

/// Holds the inputs whose values decide a shape to the shapes that the plan has.
///
/// Such an entry point has a second one, `ENTRY.dimensions`. That gives the dimensions for these
/// values under their names, and bools that must be true.
class ShapeChecks {
 public:
  /// Borrows both.
  ShapeChecks(const Plan& plan, Device& device);

  /// Waits for the device, and throws Error if the inputs do not suit the plan. For any other entry
  /// point it does nothing.
  void check(const Entry& entry, BoundViews& views) const;

 private:
  struct Check {
    const Entry* entry;
    const Entry* function;
    /// The function without its outputs, which so stay in the arena even if the caller binds them.
    Entry commands;
  };

  void require_suited(const Check& check, const Tensor& output) const;

  const Plan& plan_;
  Device& device_;
  std::list<Check> checks_;  // the device keeps their addresses
};

}  // namespace lmc::runtime
