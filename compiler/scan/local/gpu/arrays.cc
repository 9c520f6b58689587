#include "compiler/scan/local/gpu/arrays.h"

#include <algorithm>

#include "support/error.h"

namespace lmc {
namespace {

constexpr int64_t kAlignment = 16;

/// Places the arrays of one memory, and returns its size.
int64_t place(const BlockProgram& program, bool are_spilled, ArrayPlaces& places) {
  Extents ends(program.loops.size());
  for (size_t loop = 0; loop < ends.size(); ++loop) {
    ends[loop] = ends[program.loops[loop].parent];
    for (const auto& [argument, array] : program.arrays) {
      if (array.loop != loop || places.spilled.contains(argument) != are_spilled) continue;
      places.offsets[argument] = ends[loop];
      ends[loop] += round_up(array.bytes, kAlignment);
    }
  }
  return std::ranges::max(ends);
}

}  // namespace

ArrayPlaces::ArrayPlaces(const BlockProgram& program, int64_t most_shared_bytes) {
  while ((shared_bytes = place(program, false, *this)) > most_shared_bytes) {
    const auto largest = std::ranges::max_element(program.arrays, {}, [&](const auto& entry) {
      return spilled.contains(entry.first) || entry.second.is_multiplied ? -1 : entry.second.bytes;
    });
    if (largest->second.is_multiplied || !spilled.insert(largest->first).second)
      throw InternalError("the matrices of a chunk take {} of shared memory",
                          byte_count(shared_bytes));
  }
  spilled_bytes = place(program, true, *this);
}

}  // namespace lmc
