#pragma once

#include "compiler/ir/module.h"
#include "compiler/ops/scan.h"
#include "compiler/passes/loops/leaving.h"

namespace lmc {

/// Moves work that does not depend on a carry out of each scan body.
///
///   scan over(x = xs) { tanh(x @ transpose(w) + h @ r) }
/// becomes
///   scan over(xw = xs @ transpose(w)) { tanh(xw + h @ r) }
///
/// What is the same at every step leaves as it is. Products, gathers and reductions of what comes
/// from the sequences leave as one op over all steps: in the body each would cost its latency once
/// per step.
///
/// Elementwise ops on a sequence stay unless they feed a hoisted op, as storing their results for
/// every step costs more than computing them in place. A body that takes a gradient is left alone.
void hoist_from_scan(Function& function);

/// The same for one scan. It leaves dead code.
void hoist_from(Scan scan);
/// The part of that which is the same at every step.
void hoist_invariants(Scan scan);
/// The part of that which follows from the sequences, for a choice of nodes.
void hoist_sequence_work(Scan scan, const Leaving& leaving);

}  // namespace lmc
