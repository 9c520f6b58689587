#pragma once

#include <set>
#include <string>
#include "compiler/ir/module.h"

namespace lmc {

/// Has a scan emit its results in the form in which a product wants them.
///
///   hs = scan { yield emit(h) };  pad(bf16(hs * mask))
/// becomes
///   scan over(m = mask) { yield emit(pad(bf16(h * m))) }
///
/// That saves a kernel between the loop and the product, and usually the f32 result as well.
/// What moves is a cast or a pad, with the elementwise ops that lead to it from the scan's results,
/// if their other operands can be computed before the loop without a product or another scan.
/// A scan of the forward call takes nothing that needs an input which comes `later`.
void emit_from_scan(Function& function, const std::set<std::string>& later);

}  // namespace lmc
