#pragma once

#include "compiler/ir/module.h"
#include "compiler/target/target.h"

namespace lmc {

/// Reduces a large tensor to a few results in two stages.
///
///   sum(x[10000,650])   becomes   sum(sum(reshape(x, [1000,10,650]), axes 1 and 2))
///
/// One block, or one thread of a CPU, computes each result of a reduction, so a few results would
/// leave the rest of the machine idle. What a length leaves over is reduced apart, and each element
/// is still read once. The split depends on the shape and the kind of device alone: sums come out
/// the same on any number of threads.
void split_reductions(Function& function, const Target& target);

}  // namespace lmc
