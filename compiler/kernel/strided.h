#pragma once

#include <map>
#include <optional>

#include "compiler/kernel/command.h"

// Kernels for tensors whose strides are known only when the plan runs.
namespace lmc {

/// An input or output, which a caller may bind to a view of their own.
struct Port {
  Extents extents;   ///< without those of 1
  BufferId strides;  ///< where kernels find a stride for each, in elements
};

using Ports = std::map<BufferId, Port>;

/// The launch with each access to a port made through the port's strides:
///
///   a[i * 100 + j]   becomes   a[i * strides[0] + j * strides[1]]
///
/// With a `row_alignment`, it counts on rows that are contiguous and start at multiples of that
/// many bytes, so vectors still move whole:
///
///   a[i * (strides[0] / 4) * 4 + j]
///
/// `loops` has the counts of the enclosing loops. Nothing if they step through a port in a way that
/// strides cannot follow, as after a reshape that cuts across its rows.
std::optional<Launch> with_strides(const Launch& launch, const Ports& ports, const Extents& loops,
                                   int64_t row_alignment);

/// Cuts each pointwise kernel whose rows are not whole vectors in two: the vectors, and the rest.
void split_ragged_rows(Launch& launch);

/// Copies all of a tensor to another buffer.
Launch copy_between(BufferId source, BufferId target, DType dtype, const Extents& extents);

}  // namespace lmc
