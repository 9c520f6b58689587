#include "compiler/scan/persistent/teams.h"

#include <algorithm>
#include <ranges>

namespace lmc::cuda {
namespace {

using Link = Teams::Link;

constexpr int64_t kMostRows = 64;
// A block has two warpgroups. With few rows, most of each instruction is wasted.
constexpr int64_t kMostWarpgroupRows = 128;
constexpr int64_t kLeastWarpgroupRows = 16;
constexpr int64_t kMostCrews = 8;
constexpr int64_t kMostCrewsInAGrid = 4;  // Each one polls the L2 cache.

bool suits_warpgroups(const Recurrence& recurrence, const CompileOptions& options) {
  auto products = std::views::filter(recurrence.exchanges, [](const Recurrence::Exchange& each) {
    return each.weights.has_value();
  });
  return options.target.has_warpgroup_products() && !products.empty() &&
         std::ranges::all_of(products, [&](const Recurrence::Exchange& each) {
           return suits_tensor_cores(each, options.precision);
         });
}

// A grid's clusters must all fit at once, which for large ones is known only of the measured GPU.
int64_t most_split(const Target& target) {
  const bool is_measured = target.compute_capability == 90 && target.multiprocessors == 132;
  return std::min(target.max_cluster_blocks, is_measured ? 8 : 2);
}

}  // namespace

bool suits_tensor_cores(const Recurrence::Exchange& product, Precision precision) {
  return is_short_float(product.dtype) ||
         (product.dtype == DType::kF32 && precision == Precision::kTF32);
}

std::vector<Teams> all_teams(const Recurrence& recurrence, const CompileOptions& options) {
  const Target& target = options.target;
  const bool has_warpgroups = suits_warpgroups(recurrence, options);
  std::vector<Teams> all;
  for (int64_t rows = std::min(recurrence.rows, kMostWarpgroupRows); rows > 0; --rows) {
    const int64_t groups = ceil_div(recurrence.rows, rows);
    if (ceil_div(recurrence.rows, groups) != rows) continue;
    const auto add_crews = [&](Link link, int64_t blocks, int64_t cluster) {
      const int64_t most = link == Link::kGrid ? kMostCrewsInAGrid : kMostCrews;
      for (int64_t crews = 1; crews <= most && rows <= kMostRows; crews *= 2)
        all.push_back({link, blocks, groups, cluster, crews});
    };
    for (int64_t blocks = 1; blocks <= target.multiprocessors; ++blocks) {
      if (blocks == 1 || recurrence.exchanges.empty()) {
        add_crews(Link::kBlock, blocks, 1);
        continue;
      }
      if (blocks <= target.max_cluster_blocks) add_crews(Link::kCluster, blocks, blocks);
      for (int64_t split = 1; split <= most_split(target) && blocks % split == 0; split *= 2) {
        if (blocks / split * groups * recurrence.heads > target.clusters_at_once(split)) continue;
        add_crews(Link::kGrid, blocks, split);
        if (has_warpgroups && rows >= kLeastWarpgroupRows)
          all.push_back({Link::kGrid, blocks, groups, split, /*crews=*/1, /*has_warpgroups=*/true});
      }
    }
  }
  return all;
}

}  // namespace lmc::cuda
