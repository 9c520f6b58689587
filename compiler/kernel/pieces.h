#pragma once

#include <vector>

#include "compiler/kernel/kernel.h"

namespace lmc {

/// Turns the write of a concat into a write of each operand to its own part of the destination.
///
///   y = reshape(concat(a, b))   becomes   y[0:n] = a;  y[n:] = b,   each in its operand's shape
///
/// Written whole, each element would load from every operand and select, and its index would be
/// clamped or divided, which keeps a loop from using vectors. Empty if there is no such concat.
std::vector<Write> writes_of_pieces(const Write& whole, const Storage& storage);

/// Whether the node is a concat that is large enough to pay for a kernel for each operand.
bool is_worth_pieces(const Node& node);

}  // namespace lmc
