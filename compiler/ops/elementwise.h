// What the definitions of elementwise ops share.
#pragma once

#include <span>

#include "compiler/ops/checks.h"
#include "compiler/ops/ops.h"

namespace lmc {

/// What an op's `fold` takes.
using Numbers = std::span<const double>;

// Shape rules, for an op that names its operands. These all have one type.

Types infer_any(const Node& node);
Types infer_numbers(const Node& node);
Types infer_floats(const Node& node);
Types infer_integers(const Node& node);

void require_same_shape(const Node& node, Value a, Value b);

/// NumPy's rule: trailing axes align, and an extent of 1 stretches. Numbers have no say.
Shape common_shape(const OpDef& op, std::initializer_list<Operand> operands);
DType common_dtype(const OpDef& op, const Operand& a, const Operand& b);
/// A number as a constant, or a value broadcast. A bool takes the element type too.
Value conform(const Operand& operand, const Type& type);

}  // namespace lmc
