// For fit_costs.py: prints a line of JSON for each persistent kernel of a model's training step,
// with how often it meets each cause of delay, and its time on this GPU.
//
// usage: time_tilings MODEL TARGET RANK time|count
//
// RANK says which of each scan's tilings to take. With `count` it only compiles, and needs no GPU.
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

std::vector<double> time_commands(const Compilation& compilation) {
  const PlanHandle plan = load_plan(compilation.plan, "the plan");
  const InstanceHandle instance = create_instance(*plan, /*threads=*/0);
  std::vector<double> times;
  const auto add = [](void* context, const char* /*label*/, double microseconds) {
    static_cast<std::vector<double>*>(context)->push_back(microseconds);
  };
  check(lmc_profile(instance.get(), kEntry, kProfiledCalls, add, &times));
  return times;
}

void report(const std::string& path, const Target& target, int rank, bool is_timed) {
  CompileOptions options{.target = target,
                         .precision = target.default_precision(),
                         .scan = ScanStrategy::kPersistent,
                         .takes_strided_views = false};
  for (int scan = 0; scan < 16; ++scan) options.ranks[strf("scan {} of {}", scan, kEntry)] = rank;
  const Compilation compilation = compile(training_step(path), options);
  const std::vector<double> times = is_timed ? time_commands(compilation) : std::vector<double>();

  Module module = training_step(path);
  const Program program = lower(module, options);
  const auto entry = std::ranges::find(program.entries, kEntry, &Entry::name);
  for (size_t i = 0; i < entry->commands.size(); ++i) {
    const Command& command = entry->commands[i];
    const auto* kernel = std::get_if<std::shared_ptr<const OwnKernel>>(&command.action);
    if (kernel == nullptr) continue;
    const nlohmann::json line{{"scan", command.knob},
                              {"counts", count_delays(**kernel, options)},
                              {"costs", target.costs.nanoseconds},
                              {"us", is_timed ? times.at(i) : 0}};
    std::puts(line.dump().c_str());
  }
}

}  // namespace
}  // namespace lmc

int main(int argc, char** argv) try {
  const std::vector<std::string> words(argv + 1, argv + argc);
  if (words.size() != 4) throw lmc::Error("usage: time_tilings MODEL TARGET RANK time|count");
  lmc::report(words[0], lmc::Target::parse(words[1]), std::stoi(words[2]), words[3] == "time");
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "time_tilings: error: %s\n", error.what());
  return 1;
}
