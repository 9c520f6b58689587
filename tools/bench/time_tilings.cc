// For fit_costs.py: prints a line of JSON for each persistent kernel of each model's training step.
//
// usage: time_tilings TARGET count|time [MODEL RANK]...
//
// RANK says which of each scan's tilings to take. `count` says how often a kernel meets each cause
// of delay, and needs no GPU. `time` gives its time on this GPU.
#include <cstdio>
#include <nlohmann/json.hpp>

#include "compiler/driver/compile.h"
#include "compiler/driver/pipeline.h"
#include "compiler/formats/model_file.h"
#include "support/error.h"
#include "tools/common/handles.h"

namespace lmc {
namespace {

constexpr const char* kEntry = "train_step";
constexpr int kProfiledCalls = 20;

Module training_step(const std::string& path) {
  Module module = load_module(path);
  module.functions.remove_if([](const Function& function) { return function.name != kEntry; });
  module.dimensions.at("vocab") = 64;  // Only the scans are timed.
  return module;
}

/// An estimate is linear in the costs, so with one cost of 1 it is that cause's count.
Delays count_delays(const OwnKernel& kernel, CompileOptions options) {
  Delays counts{};
  for (size_t i = 0; i < counts.size(); ++i) {
    options.target.costs.nanoseconds = {};
    options.target.costs.nanoseconds.at(i) = 1;
    counts.at(i) = 1e3 * kernel.microseconds(options);
  }
  return counts;
}

void print_counts(const std::string& path, const CompileOptions& options) {
  Module module = training_step(path);
  const Program program = lower(module, options);
  for (const Command& command :
       std::ranges::find(program.entries, kEntry, &Entry::name)->commands) {
    const auto* kernel = std::get_if<std::shared_ptr<const OwnKernel>>(&command.action);
    if (kernel == nullptr) continue;
    const nlohmann::json line{{"scan", command.knob},
                              {"counts", count_delays(**kernel, options)},
                              {"costs", options.target.costs.nanoseconds}};
    std::puts(line.dump().c_str());
  }
}

void print_times(const Compilation& compilation) {
  const PlanHandle plan = load_plan(compilation.plan, "the plan");
  const InstanceHandle instance = create_instance(*plan, /*threads=*/0);
  const auto print = [](void* /*context*/, const char* label, double microseconds) {
    if (std::string_view(label).starts_with("persistent"))
      std::puts(nlohmann::json{{"us", microseconds}}.dump().c_str());
  };
  check(lmc_profile(instance.get(), kEntry, kProfiledCalls, print, nullptr));
}

void report(const std::string& path, const Target& target, int rank, bool is_timed) {
  CompileOptions options{.target = target,
                         .precision = target.default_precision(),
                         .scan = ScanStrategy::kPersistent,
                         .takes_strided_views = false};
  for (int scan = 0; scan < 16; ++scan) options.ranks[strf("scan {} of {}", scan, kEntry)] = rank;
  // A count fills the kernel cache too.
  const Compilation compilation = compile(training_step(path), options);
  is_timed ? print_times(compilation) : print_counts(path, options);
}

}  // namespace
}  // namespace lmc

int main(int argc, char** argv) try {
  const std::vector<std::string> words(argv + 1, argv + argc);
  if (words.empty() || words.size() % 2 != 0)
    throw lmc::Error("usage: time_tilings TARGET count|time [MODEL RANK]...");
  for (size_t i = 2; i < words.size(); i += 2)
    lmc::report(words[i], lmc::Target::parse(words[0]), std::stoi(words[i + 1]),
                words[1] == "time");
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "time_tilings: error: %s\n", error.what());
  return 1;
}
