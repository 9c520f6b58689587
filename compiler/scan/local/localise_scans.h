#pragma once

#include "compiler/ir/module.h"
#include "compiler/target/options.h"

namespace lmc {

/// Turns a scan inside out: a loop over its rows and heads, each of which runs all the steps.
///
///   scan steps=256 carry(s: [8,4,64,64]) { step }
/// becomes
///   scan steps=32 { scan steps=16 recomputes=1 { scan steps=16 carry(s: [1,1,64,64]) { step } } }
///
/// A step at a time, the whole state would pass through memory several times in each step, and be
/// saved for the gradient. Here a head's state stays in a core's cache or a block's registers, and
/// what a span saves stays close by.
///
/// The outer scan has no carry and captures nothing: what all tasks share is broadcast to them. So
/// its gradient has no carry either, and the iterations of both go to threads or to thread blocks.
///
/// Contractions become sums, so `auto` leaves alone a scan whose time is in matmuls with weights.
void localise_scans(Function& function, const CompileOptions& options);

}  // namespace lmc
