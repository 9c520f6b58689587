// The one list of strategies.
#include <algorithm>
#include <array>

#include "compiler/scan/strategy.h"

namespace lmc {

extern const Strategy kPersistentStrategy, kParallelStrategy, kLocalStrategy, kChunkedStrategy,
    kStepwiseStrategy, kCudnnStrategy;

std::span<const Strategy* const> all_strategies() {
  static constexpr std::array kAll{&kPersistentStrategy, &kChunkedStrategy,  &kParallelStrategy,
                                   &kLocalStrategy,      &kStepwiseStrategy, &kCudnnStrategy};
  return kAll;
}

std::vector<std::string_view> scan_strategy_names() {
  std::vector<std::string_view> names{ScanStrategy::kAuto.name};
  for (const Strategy* strategy : all_strategies()) names.push_back(strategy->name);
  return names;
}

ScanStrategy parse_scan_strategy(std::string_view name) {
  return name == ScanStrategy::kAuto.name ? ScanStrategy::kAuto
                                          : ScanStrategy{find_strategy(name).name};
}

const Strategy& find_strategy(std::string_view name) {
  const auto found = std::ranges::find(all_strategies(), name, &Strategy::name);
  if (found != all_strategies().end()) return **found;
  throw Error("unknown scan strategy '{}': choose from {}", name,
              join(scan_strategy_names(), ", "));
}

Error cannot_run(ScanStrategy asked, const Node& scan, const Function& function,
                 std::string_view reason) {
  return Error(
      "--scan {} cannot run {} in @{}: {}\n"
      "  to fix: use --scan auto or --scan stepwise, which take any cell",
      asked, scan, function.name, reason);
}

Command lower_scan(Scan scan, const Storage& storage) {
  const Strategy& strategy = find_strategy(scan.node().notes.choice.value().strategy);
  if (!strategy.lower)
    throw Error("the strategy {} has no kernel for {}", strategy.name, scan.node());
  return strategy.lower(scan, storage);
}

}  // namespace lmc
