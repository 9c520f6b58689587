// The host's side of device/warpgroup.cuh.
#pragma once

#include "compiler/backends/source_writer.h"
#include "compiler/ir/type.h"

namespace lmc::cuda {

inline constexpr std::string_view kWarpgroupLibrary = "backends/cuda/hopper/device/warpgroup.cuh";

inline constexpr int64_t kWarpgroupRows = 64;
inline constexpr int64_t kSlabTerms = 64;
/// Shared memory that a kernel asks for beyond its panels, so that it can align them.
inline constexpr int64_t kAtomBytes = 1024;

int64_t panel_bytes(int64_t lines, int64_t terms);

/// Defines `instruction`, the wgmma with that many columns. Operands of f32 count as tf32.
void write_instruction(SourceWriter& out, int64_t columns, DType dtype = DType::kBF16);

}  // namespace lmc::cuda
