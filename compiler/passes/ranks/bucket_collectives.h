#pragma once

#include "compiler/ir/module.h"

namespace lmc {

/// Joins sums over the ranks into buckets, and moves what uses them behind all other work.
///
///   a = all_reduce(x);  n = a * a;  y = ...;  b = all_reduce(y);  z = ...
/// becomes
///   y = ...;  a, b = all_reduce(x, y);  z = ...;  n = a * a
///
/// A collective costs its latency however little it carries, so a bias or a loss should not travel
/// alone. A bucket leaves as soon as it has a few megabytes, and the backward pass goes on beside
/// it.
///
/// Run before any pass whose result depends on a rank's number of rows: all ranks must form the
/// same buckets.
void bucket_collectives(Function& function);

}  // namespace lmc
