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
Module record_random_scan(int seed, Kinks kinks);

}  // namespace lmc::testing
