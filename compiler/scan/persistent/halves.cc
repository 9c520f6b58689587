#include "compiler/scan/persistent/halves.h"

#include <algorithm>

#include "compiler/analysis/forward_nodes.h"

namespace lmc {

CompileOptions on_half_the_gpu(CompileOptions options) {
  options.target.multiprocessors = std::max(options.target.multiprocessors / 2, 1);
  return options;
}

cuda::Tiling quickest_tiling(const Recurrence& sketch, const CompileOptions& options) {
  return std::ranges::min(cuda::find_tilings(sketch, options), {}, &cuda::Tiling::microseconds);
}

void join_neighbouring_scans(Function& function, const CompileOptions& options,
                             const std::function<bool(Scan, Scan, bool is_backward)>& join) {
  if (options.target.multiprocessors < 2) return;
  const auto forward = forward_nodes(function, options.later);
  std::vector<std::pair<Scan, bool>> scans;
  for (Node& node : function.body.nodes) {
    const std::optional<ScanChoice>& choice = node.notes.choice;
    if (choice && choice->strategy == ScanStrategy::kPersistent.name && !choice->half)
      scans.emplace_back(Scan(node), !options.later.empty() && !forward.contains(&node));
  }
  for (size_t i = 0; i + 1 < scans.size(); ++i) {
    const auto& [first, is_backward] = scans[i];
    if (is_backward == scans[i + 1].second && join(first, scans[i + 1].first, is_backward)) ++i;
  }
}

}  // namespace lmc
