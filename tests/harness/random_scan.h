#pragma once

#include "compiler/ir/module.h"

namespace lmc::testing {

/// A kink, as in `abs` or `max`, makes a gradient jump when rounding moves a value across it. Only
/// f32 and f64 round finely enough for that to be rare.
enum class Kinks { kAllowed, kAvoided };

/// A module with one scan, whose sizes and body the seed decides. Its one entry point returns the
/// scan's results, and the gradients of all that goes into it.
///
/// Every value stays near 1 and every step of the body counts, so errors neither grow nor hide.
/// If it `has_dimensions`, its steps and its batch are the dimensions of those names.
Module record_random_scan(int seed, Kinks kinks, bool has_dimensions = false);

}  // namespace lmc::testing
