#pragma once

#include "compiler/ir/module.h"
#include "compiler/ops/scan.h"
#include "compiler/passes/loops/leaving.h"

namespace lmc {

/// Moves products that no later step waits for behind the loop.
///
///   total = scan carry(sum = z) { yield carry(sum + transpose(a) @ b) }
/// becomes
///   as, bs = scan { yield emit(a, b) }
///   total = z + transpose(as as [steps*batch, m]) @ (bs as [steps*batch, n])
///
/// This is how a weight's gradient accumulates. In the loop it reads and writes a whole matrix at
/// every step, for a product only `batch` deep; behind it, it is one large product. Likewise a
/// product with fixed weights that only feeds emits moves out, with all that follows from it.
///
/// An elementwise accumulator stays, unless it is far larger than what must be emitted for it, as
/// the gradient of attention's memory is. A function that changes is simplified; one that is still
/// to be differentiated is left alone.
void sink_from_scan(Function& function);

/// Moves a choice of the nodes that only feed emits, with all that follows from them. It leaves
/// dead code, and returns whether any moved.
bool sink_emitted_work(Scan scan, const Leaving& leaving);

}  // namespace lmc
