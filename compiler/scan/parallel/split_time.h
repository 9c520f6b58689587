#pragma once

#include "compiler/ir/module.h"
#include "compiler/target/options.h"

namespace lmc {

/// The strategy's name. Its scans have it as their choice until they are localised.
inline constexpr std::string_view kParallel = "parallel";

/// Cuts a long linear scan into chunks of steps that run side by side.
///
///   hs = scan steps=48000 carry(h: [32]) { a * h + b }
/// becomes
///   as, bs = scan steps=200 carry(p: [240,32] = 1, q: [240,32] = 0) { a * p, a * q + b }
///   starts = scan steps=240 carry(h: [32]) over(p = as, q = bs) { p * h + q }
///   hs     = scan steps=200 carry(h: [240,32] = starts) { a * h + b }
///
/// Where a few elements meet, the first scan has a `p` for each. The last is the user's own step,
/// so what it emits need not be linear. Steps that fill up the last chunk change no carry.
///
/// That is more than twice the work, so `auto` does it only on a GPU that the state cannot fill.
/// Run before localise-scans, which takes the new scans.
void split_time(Function& function, const CompileOptions& options);

}  // namespace lmc
