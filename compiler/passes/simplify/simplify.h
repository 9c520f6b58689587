#pragma once

#include "compiler/ir/module.h"

namespace lmc {

/// Runs fold-constants, eliminate-common-subexpressions and eliminate-dead-code until none of them
/// finds anything: each uncovers work for the others.
void simplify(Function& function);

}  // namespace lmc
