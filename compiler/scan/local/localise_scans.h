#pragma once

#include "compiler/ir/module.h"
#include "compiler/target/options.h"

namespace lmc {

/// On a CPU, turns a scan with a large state inside out: a loop over its rows and heads, each of
/// which runs all the steps.
///
///   scan steps=256 carry(s: [8,4,64,64]) { step }
/// becomes
///   scan steps=32 { scan steps=16 recomputes=1 { scan steps=16 carry(s: [1,1,64,64]) { step } } }
///
/// A step at a time, the whole state would pass through memory several times in each step, and be
/// saved for the gradient. Here a head's state stays in the cache, and so does what a span saves.
///
/// The outer scan has no carry and captures nothing: what all tasks share is broadcast to them. So
/// its gradient has no carry either, and the back end gives the iterations of both to threads.
///
/// Contractions become sums. `auto` therefore leaves a scan alone if a library would multiply
/// faster, or if a step computes little besides its inputs and outputs, and notes why.
void localise_scans(Function& function, const CompileOptions& options);

}  // namespace lmc
