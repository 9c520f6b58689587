// Turns an op of a scan's body into one op over all steps.
#pragma once

#include <functional>

#include "compiler/ops/scan.h"

namespace lmc {

/// Whether `over_all_steps` takes this node of the scan's body. Operands from outside the body are
/// the same at each step; a table must be one. So must an operand of a contraction, which gains
/// only from using that operand for all steps.
bool can_run_over_all_steps(const Scan& scan, const Node& node);

/// The node's result at every step, [steps, ...], built at the insertion point. `stacked` gives
/// the same for each operand that the body defines.
Value over_all_steps(const Scan& scan, const Node& node,
                     const std::function<Value(Value)>& stacked);

/// [steps, ...] from a value that is the same at each step.
Value repeat_for_all_steps(const Scan& scan, Value invariant);

}  // namespace lmc
