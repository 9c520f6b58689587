// The host's side of device/warpgroup_product.cuh.
#pragma once

#include "compiler/scan/persistent/tiling.h"

namespace lmc::cuda {

/// Gives each product a ring in the shared memory that all else leaves. False if one has too many
/// columns for an instruction, or too little room.
bool place_warpgroup_products(Tiling& tiling, int64_t shared_bytes);

/// Of a product in global memory, for one team.
int64_t warpgroup_mailbox_bytes(const Tiling& tiling, const Tiling::Exchange& layout);

}  // namespace lmc::cuda
