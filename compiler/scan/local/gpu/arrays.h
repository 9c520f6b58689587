#pragma once

#include <map>
#include <set>

#include "compiler/scan/local/gpu/block_program.h"

namespace lmc {

/// Where a block's arrays lie. Loops that run one after another use the same bytes. If shared
/// memory is too small, the largest arrays go to a part of the GPU's memory that the block has to
/// itself.
struct ArrayPlaces {
  ArrayPlaces(const BlockProgram& program, int64_t most_shared_bytes);

  std::map<int64_t, int64_t> offsets;  ///< in bytes, by argument
  std::set<int64_t> spilled;
  int64_t shared_bytes = 0;
  int64_t spilled_bytes = 0;
};

}  // namespace lmc
