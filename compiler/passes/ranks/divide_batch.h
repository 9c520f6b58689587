#pragma once

#include "compiler/ir/module.h"
#include "support/shard.h"

namespace lmc {

/// Turns the module into one rank's part of it: the dimension `batch` becomes that rank's rows, and
/// collectives complete each sum over the batch.
///
///   dw = x' @ dy;  de = scatter_add(zeros, ids, rows)
/// becomes
///   dw = all_reduce(x' @ dy);  de = scatter_add(zeros, all_gather(ids), all_gather(rows))
///
/// It knows nothing of gradients or losses: whatever has no batch axis comes out the same on every
/// rank, and as one process would compute it. So clipping sees the norm of the whole gradient, and
/// all ranks make the same update. `random` and `iota` go by the row's place in the whole batch,
/// and a constant that holds the batch's extent keeps it. So does the module's `dimensions`.
///
/// Run after sinking, which leaves a weight's gradient as one product behind its loop. Until then
/// bind-dimensions keeps `batch` symbolic, since the types are what tells rows from all else.
void divide_batch(Module& module, const Shard& shard);

}  // namespace lmc
