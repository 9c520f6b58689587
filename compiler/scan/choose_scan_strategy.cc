#include "compiler/scan/choose_scan_strategy.h"

#include <algorithm>

#include "compiler/analysis/dataflow.h"
#include "compiler/ops/ops.h"
#include "compiler/passes/pass.h"
#include "compiler/scan/persistent/form_wavefronts.h"
#include "compiler/scan/persistent/scan_time.h"

namespace lmc {
namespace {

struct Choice {
  std::string reason;
  std::optional<cuda::Teams> teams;  ///< for `persistent`
};

// Tuning must get to try `stepwise`, however poor its estimate.
constexpr int64_t kLastRankOfStepwise = 3;

// The time of the products that can run beside the scan, as those of a weight's gradient can.
double side_work_microseconds(const Node& scan) {
  constexpr double kMultipliesPerMicrosecond = 2.5e8;
  const ValueSet before = reachable(inputs(scan), sources);
  ValueSet after(scan.results().begin(), scan.results().end());
  double multiplies = 0;
  for (const Node& node : scan.parent()->nodes) {
    if (std::ranges::any_of(inputs(node), [&](Value x) { return after.contains(x); })) {
      after.insert(node.results().begin(), node.results().end());
    } else if (node.is(kMatmul) && !before.contains(node.result())) {
      multiplies += static_cast<double>(
          (node.result().type().elements() * node.operand(1).shape()[0]).extent());
    }
  }
  return multiplies / kMultipliesPerMicrosecond;
}

// A tiling that leaves multiprocessors to the side work is worth more than its own time says.
std::vector<cuda::Tiling> ranked_tilings(const Recurrence& sketch, const CompileOptions& options) {
  constexpr double kUseOfIdleTime = 0.15;
  const double side_work = side_work_microseconds(*sketch.node);
  const auto net_time = [&](const cuda::Tiling& tiling) {
    const double busy =
        static_cast<double>(tiling.blocks * tiling.groups) / options.target.multiprocessors;
    return tiling.microseconds -
           std::clamp(kUseOfIdleTime * (1 - busy) * tiling.microseconds, 0.0, side_work);
  };
  std::vector<cuda::Tiling> tilings = cuda::find_tilings(sketch, options);
  std::ranges::stable_sort(tilings, {}, net_time);
  return tilings;
}

Choice choose_by_estimate(const Recurrence& sketch, int64_t rank, const CompileOptions& options) {
  const std::vector<cuda::Tiling> tilings = ranked_tilings(sketch, options);
  const double stepwise = cuda::stepwise_microseconds(sketch, options.precision);
  const bool is_forced = options.scan == ScanStrategy::kPersistent;
  const int64_t quicker = std::ranges::count_if(
      tilings, [&](const cuda::Tiling& tiling) { return tiling.microseconds < stepwise; });
  const int64_t rank_of_stepwise = is_forced ? -1 : std::min(quicker, kLastRankOfStepwise);

  std::string reason = strf("it should take about {:.0f} us on chip and {:.0f} us step by step",
                            tilings[0].microseconds, stepwise);
  if (is_forced) reason = "--scan asks for it";
  if (rank > 0) reason = "tuning chose it";
  if (rank == rank_of_stepwise) return {reason};
  if (!is_forced && rank > rank_of_stepwise) --rank;
  const cuda::Tiling& tiling = tilings[std::min(rank, std::ssize(tilings) - 1)];
  return {strf("{}; {}", reason, tiling), tiling};
}

Choice choose(Scan scan, int rank, const CompileOptions& options) try {
  if (options.scan == ScanStrategy::kStepwise) return {"--scan asks for it"};
  if (!options.target.is_cuda()) return {"the target is not a GPU"};
  return choose_by_estimate(Recurrence::sketch(scan), rank, options);
} catch (const Recurrence::Unfit& unfit) {
  return {unfit.what()};
}

const RegisteredPass kPass({
    .name = "choose-scan-strategy",
    .summary = "decide whether each scan is one persistent kernel or runs step by step",
    .run = choose_scan_strategy,
});

}  // namespace

void choose_scan_strategy(Module& module, const CompileOptions& options) {
  for (Function& function : module.functions) {
    for (int number = 0; Scan scan : scans_inside_out(function.body)) {
      const bool is_revisited = scan.node().has("knob");
      if (is_revisited && !scan.node().has("teams")) continue;
      const std::string knob =
          is_revisited ? scan.node().text("knob") : strf("scan {} of {}", number++, function.name);
      const bool is_span = scan.node().has("half");
      auto [reason, teams] =
          choose(scan, options.rank(knob), is_span ? on_half_the_gpu(options) : options);
      if (is_span) reason += strf("; a wavefront in spans of {} steps", scan.steps());
      if (options.scan == ScanStrategy::kPersistent && !teams) {
        throw Error(
            "--scan persistent cannot run {} in @{}: {}\n"
            "  to fix: use --scan auto or --scan stepwise, which take any cell",
            scan.node(), function.name, reason);
      }
      Attributes& attributes = scan.node().attributes;
      attributes["strategy"] =
          to_string(teams ? ScanStrategy::kPersistent : ScanStrategy::kStepwise);
      attributes["reason"] = reason;
      attributes["knob"] = knob;
      attributes.erase("teams");
      if (teams) attributes["teams"] = teams->numbers();
    }
  }
}

}  // namespace lmc
