#include "compiler/driver/pipeline.h"

#include <algorithm>

#include "compiler/backends/backend.h"
#include "compiler/scan/strategy.h"

namespace lmc {
namespace {

using enum Hook;
using Steps = std::vector<std::string_view>;

constexpr std::string_view kLastOnTheGraph = "specialise";
constexpr std::string_view kLast = "schedule";

/// Puts the passes that hang on each hook in its place: the back end's, and then each strategy's.
Steps expand(const Target& target,
             std::initializer_list<std::variant<std::string_view, Hook>> outline) {
  const Backend& backend = backend_of(target);
  HookedPasses hooked = backend.passes;
  for (const Strategy* strategy : all_strategies())
    std::ranges::copy(strategy->passes, std::back_inserter(hooked));
  Steps steps;
  for (const auto& item : outline) {
    if (const auto* name = std::get_if<std::string_view>(&item)) {
      if (std::ranges::count(backend.skipped_passes, *name) == 0) steps.push_back(*name);
      continue;
    }
    for (const auto& [hook, pass] : hooked) {
      if (hook == std::get<Hook>(item)) steps.push_back(pass);
    }
  }
  return steps;
}

}  // namespace

std::vector<Phase> phases(const Target& target) {
  // The first hoist has a bias that is broadcast in a loop get its gradient summed outside it. The
  // second choice of strategies is for the bodies as padding has left them.
  return {
      {"prepare", "every extent is a number or bounded, and gradients are ordinary ops",
       expand(target, {"drop-training", "bind-dimensions", kAfterBinding, "expand-convolutions",
                       "widen-floats", "expose-heads", "recompute-every-scan", kBeforeGradients,
                       "recompute-in-spans", "hoist-from-scan", "differentiate",
                       "drop-stop-gradients", "simplify"})},
      {"place",
       "a scan holds only what its carries feed, and the work fits the rank and the budget",
       expand(target, {"hoist-from-scan", "sink-from-scan", "widen-reductions", "simplify",
                       "divide-batch", "bucket-collectives", "inline-single-steps",
                       "sparsify-updates", "simplify", "chunk-wide-products"})},
      {"lay-out", "matmuls have their precision and padding, and each scan has its strategy",
       expand(target,
              {"lower-contractions", "narrow-products", "simplify", "choose-scan-strategy",
               kAfterChoice, "narrow-residuals", "pad-products", "simplify", "sum-with-padding",
               "emit-from-scan", "halve-scans", kAfterPadding, "choose-scan-strategy"})},
      {kLastOnTheGraph, "the graph is in the form that its strategies and its device run best",
       expand(target,
              {kAfterLastChoice, "cache-weight-copies", "quantize-products", "sum-thin-products",
               "narrow-results", kBeforeFusion, "split-reductions", "simplify"})},
      {"commands", "each entry point is a list of kernels, library calls and loops, on buffers",
       expand(target, {kFuseStep, kAfterFusion})},
      {kLast, "each command has its lane, its predecessors, and kernels for strided views",
       expand(target, {kSchedule, "prepare-for-views"})},
  };
}

void Lowering::run(std::string_view step) {
  const bool is_on_commands = step != kFuseStep && find_pass(step).run_on_commands;
  if (program_ && !is_on_commands)
    throw Error("{} works on the graph, so it must come before `fuse`", step);
  if (program_) {
    find_pass(step).run_on_commands(*program_, options_);
  } else if (step == kFuseStep) {
    const Loops loops = options_.target.has_thread_blocks() ? Loops::kAny : Loops::kVectors;
    program_ = options_.is_stateless ? Program::stateless(module_, options_.later, lower_scan)
                                     : Program::of(module_, lower_scan, loops);
  } else {
    run_pass(step, module_, options_);
  }
}

void Lowering::run_through(std::string_view phase_or_step) {
  Steps steps;
  Steps names;
  for (const Phase& phase : phases(options_.target)) {
    const auto named = std::ranges::find(phase.steps, phase_or_step);
    const bool has_it = named != phase.steps.end();
    steps.insert(steps.end(), phase.steps.begin(), has_it ? named + 1 : named);
    if (has_it || phase.name == phase_or_step) {
      for (const std::string_view step : steps) run(step);
      return;
    }
    names.push_back(phase.name);
  }
  throw Error("the pipeline for {} has no '{}': choose one of its passes, or of the phases {}",
              options_.target, phase_or_step, join(names, ", "));
}

void run_pipeline(Module& module, const CompileOptions& options) {
  Lowering(module, options).run_through(kLastOnTheGraph);
}

Program lower(Module& module, const CompileOptions& options) {
  Lowering lowering(module, options);
  lowering.run_through(kLast);
  return std::move(lowering.program()).value();
}

}  // namespace lmc
