#pragma once

#include <vector>

#include "compiler/scan/persistent/recurrence.h"
#include "compiler/target/options.h"

namespace lmc::cuda {

/// How a persistent kernel spreads a scan over the GPU. The names are those of the files in
/// device/.
struct Teams {
  enum class Link { kBlock, kCluster, kGrid };

  Link link = Link::kBlock;
  int64_t blocks = 1;           ///< in a team
  int64_t groups = 1;           ///< of rows, each with its team
  int64_t cluster = 1;          ///< the whole team, or in a grid the blocks that split a product
  int64_t crews = 1;            ///< of warps, in each product that has columns for so many
  bool has_warpgroups = false;  ///< a grid's products are wgmma's

  /// To and from ScanChoice::tiling.
  Axes numbers() const {
    return {static_cast<int64_t>(link), blocks, groups, cluster, crews, has_warpgroups ? 1 : 0};
  }
  static Teams of(const Axes& n) {
    return {static_cast<Link>(n.at(0)), n.at(1), n.at(2), n.at(3), n.at(4), n.at(5) != 0};
  }
};

/// Whether the product's type and the precision ask for them.
bool suits_tensor_cores(const Recurrence::Exchange& product, Precision precision);

/// All that the GPU can run at once where they must, whether or not the weights fit.
std::vector<Teams> all_teams(const Recurrence& recurrence, const CompileOptions& options);

}  // namespace lmc::cuda
