#pragma once

#include "compiler/ir/module.h"

namespace lmc {

/// Has a large sum of a local nest go on from span to span, so that it takes registers only once.
///
///   scan carry(total = z) { part = scan carry(sum = 0) { sum + x };  yield carry(total + part) }
/// becomes
///   scan carry(total = z) { yield carry(scan carry(sum = total) { sum + x }) }
///
/// That is the form of a weight's gradient. A small sum stays as it is, since it rounds less so.
void chain_accumulators(Function& function);

}  // namespace lmc
