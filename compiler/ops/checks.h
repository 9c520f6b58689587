// What the ops' shape rules share. Every check throws Error in the user's names.
#pragma once

#include "compiler/ir/graph.h"
#include "compiler/ir/op_def.h"
#include "support/error.h"

namespace lmc {

using Types = std::vector<Type>;

/// "%x (f32[8,32])"
std::string describe(Value value);

/// Throws "matmul %logits: " and the message.
template <class... Args>
[[noreturn]] void reject(const Node& node, std::string_view pattern, const Args&... args) {
  throw Error("{}: {}", node, strf(pattern, args...));
}

/// These two also refuse a body, which only a scan has.
void require_operands(const Node& node, size_t count);
void require_some_operands(const Node& node);

void require_float(const Node& node, Value operand);
/// A float or an integer.
void require_number(const Node& node, Value operand);
void require_same_dtype(const Node& node, Value a, Value b);

/// The result type of an op that cannot infer one.
const Type& declared_type(const Node& node);

/// The attribute `axis`, which must be an axis of the type.
int64_t axis_attribute(const Node& node, const Type& type);

/// An axis of x, counted from the start.
int64_t resolve_axis(const OpDef& op, Value x, int64_t axis);

/// False for a symbolic extent: the verifier looks again when dimensions are bound.
bool is_known_negative(const Dim& dim);

/// `outer`, then `inner`.
Shape joined(Shape outer, const Shape& inner);
/// These need an axis to drop.
Shape without_first(const Shape& shape);
Shape without_last(const Shape& shape);

Shape without_ones(Shape shape);

/// The permutation that undoes it.
Axes inverted(const Axes& permutation);

}  // namespace lmc
