// A value with a gradient rule of its own. The rule is ordinary nodes, which stand before it:
//
//   %y = backward_argument %value role="result"
//   %dy = backward_argument %value role="gradient"
//   %dx = multiply %dy, %slope
//   %z = custom_gradient %value, %y, %dy, %x, %dx
//
// Differentiation copies those that depend on the two arguments. drop-stop-gradients then leaves
// the value alone, and the rest is dead code.
#pragma once

#include "compiler/ir/op_def.h"

namespace lmc {

/// Operands: the value, the two arguments, each input, and then each input's gradient.
extern const RegisteredOp kCustomGradient;
/// Stands for what `role` names. Anywhere but in a copy of the rule, it is its operand.
extern const RegisteredOp kBackwardArgument;

}  // namespace lmc
