#include "compiler/scan/choose_scan_strategy.h"

#include <algorithm>

#include "compiler/analysis/dataflow.h"
#include "compiler/analysis/node_kinds.h"
#include "compiler/ir/bounds.h"
#include "compiler/scan/strategy.h"

namespace lmc {
namespace {

// Tuning must get to try each strategy, however poor its estimate.
constexpr int64_t kLastRankOfARival = 3;

struct Option {
  const Strategy* strategy;
  Candidate candidate;

  double microseconds() const { return candidate.microseconds; }
};

/// What the strategies make of one scan.
class Proposals {
 public:
  Proposals(Scan scan, const CompileOptions& options) {
    const ScanForm form(scan);
    for (const Strategy* strategy : all_strategies()) {
      const bool is_allowed =
          options.scan == ScanStrategy::kAuto || options.scan.name == strategy->name;
      if (!is_allowed || !strategy->propose) continue;
      try {
        std::vector<Option> own;
        for (Candidate& each : strategy->propose(form, options))
          own.push_back({strategy, std::move(each)});
        estimates_.push_back(strf("{:.0f} us {}", own.front().microseconds(), strategy->manner));
        by_strategy_.push_back(std::move(own));
      } catch (const Unfit& unfit) {
        refusals_.emplace_back(unfit.what());
      } catch (const NeedsFixedShape&) {
        refusals_.push_back(strf("it can run {} only with a fixed shape", strategy->manner));
      }
    }
  }

  /// The quickest strategy's candidates, with each other's best among the first few.
  std::vector<Option> ranked() {
    std::ranges::stable_sort(by_strategy_, {}, [](const std::vector<Option>& own) {
      return std::ranges::min(own, {}, &Option::microseconds).microseconds();
    });
    std::vector<Option> all;
    for (const std::vector<Option>& own : by_strategy_) {
      const int64_t quicker = std::ranges::count_if(all, [&](const Option& other) {
        return other.microseconds() < own.front().microseconds();
      });
      all.insert(all.begin() + std::min(quicker, kLastRankOfARival), own.front());
      all.insert(all.end(), own.begin() + 1, own.end());
    }
    return all;
  }

  std::string reason() const {
    if (estimates_.size() <= 1) return join(refusals_, "; and ");
    return strf("it should take about {}", join(estimates_, " and "));
  }

 private:
  std::vector<std::vector<Option>> by_strategy_;
  std::vector<std::string> estimates_;
  std::vector<std::string> refusals_;
};

void choose(Scan scan, ScanChoice& choice, const Function& function,
            const CompileOptions& options) {
  Proposals proposals(scan, options);
  const std::vector<Option> ranked = proposals.ranked();
  if (ranked.empty()) throw cannot_run(options.scan, scan.node(), function, proposals.reason());
  const int64_t rank = std::min<int64_t>(options.rank(choice.knob), std::ssize(ranked) - 1);
  const auto& [strategy, candidate] = ranked[rank];
  choice.strategy = strategy->name;
  choice.tiling = candidate.tiling;
  choice.reason = rank > 0                              ? "tuning chose it"
                  : options.scan != ScanStrategy::kAuto ? "--scan asks for it"
                                                        : proposals.reason();
  if (!candidate.description.empty()) choice.reason += "; " + candidate.description;
}

const RegisteredPass kPass({
    .name = "choose-scan-strategy",
    .summary = "decide how each scan runs, by the strategies' estimates",
    .run = choose_scan_strategy,
});

}  // namespace

void choose_scan_strategy(Module& module, const CompileOptions& options) {
  for (Function& function : module.functions) {
    for (int number = 0; Scan scan : scans_inside_out(function.body)) {
      std::optional<ScanChoice>& noted = scan.node().notes.choice;
      if (noted && (!has_own_kernel(scan.node()) || is_local(scan.node()))) continue;
      ScanChoice choice =
          noted ? *noted : ScanChoice{.knob = strf("scan {} of {}", number++, function.name)};
      choose(scan, choice, function, options);
      noted = std::move(choice);
    }
  }
}

}  // namespace lmc
