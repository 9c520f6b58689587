#include "compiler/driver/memory_budget.h"

#include <algorithm>
#include <functional>
#include <numeric>
#include <string>
#include <utility>
#include <vector>

#include "compiler/driver/pipeline.h"
#include "compiler/formats/model_file.h"
#include "compiler/passes/memory/chunk_wide_products.h"
#include "compiler/passes/memory/recompute_in_spans.h"
#include "compiler/plan/arena.h"
#include "support/error.h"

namespace lmc {
namespace {

/// By then a chunk is a hundred-thousandth of the budget, and no longer what decides.
constexpr int kLastRank = 14;
constexpr size_t kMostNamed = 3;

/// What a model needs, known without generating its kernels.
struct Footprint {
  static Footprint of(std::string_view model, const CompileOptions& options) {
    Module module = read_model(model, "the model");
    Program program = lower(module, options);
    const ArenaSizes sections = plan_arena(program);
    return {sections, std::move(program.memory.buffers), std::move(module.dimensions)};
  }

  int64_t total() const { return std::reduce(sections.begin(), sections.end()); }

  ArenaSizes sections;
  std::vector<Buffer> buffers;
  Bindings dimensions;
};

/// Turns the knobs to the next setting, if there is one.
bool save_more(CompileOptions& options) {
  if (options.rank(kChunkKnob) < kLastRank) {
    ++options.ranks[kChunkKnob];
    return true;
  }
  if (options.rank(kRecomputeKnob) == (options.scan == ScanStrategy::kAuto ? 2 : 1)) return false;
  ++options.ranks[kRecomputeKnob];
  options.ranks[kChunkKnob] = 0;
  return true;
}

std::string largest_tensors(std::vector<Buffer> buffers) {
  std::ranges::stable_sort(buffers, std::greater(), &Buffer::bytes);
  std::vector<std::string> names;
  for (const Buffer& buffer : buffers) {
    const std::string name = strf("{} ({})", buffer.name, byte_count(buffer.bytes));
    if (names.size() < kMostNamed && std::ranges::count(names, name) == 0) names.push_back(name);
  }
  return join(names, ", ");
}

/// A line for each dimension whose halving saves a tenth or more, the best first.
std::string advice_on_dimensions(std::string_view model, const CompileOptions& options,
                                 const Footprint& now) {
  std::vector<std::pair<int64_t, std::string>> savings;
  for (const auto& [name, extent] : now.dimensions) {
    CompileOptions halved = options;
    halved.dimensions[name] = extent / 2;
    try {
      const int64_t total = Footprint::of(model, halved).total();
      if (total > now.total() - now.total() / 10) continue;
      savings.emplace_back(total, strf("halving {} to {}", name, extent / 2));
    } catch (const Error&) {
      continue;  // The model cannot take that extent.
    }
  }
  std::ranges::sort(savings);
  std::string text;
  for (const auto& [total, change] : savings) {
    text += strf("\n           {} needs {}", change, byte_count(total));
  }
  return text;
}

}  // namespace

int64_t arena_bytes(Program& program) {
  std::vector<Buffer> unplaced = program.memory.buffers;
  const ArenaSizes sections = plan_arena(program);
  program.memory.buffers = std::move(unplaced);
  return std::reduce(sections.begin(), sections.end());
}

CompileOptions within_budget(std::string_view model, CompileOptions options) {
  const int64_t budget = options.memory_budget.value();
  CompileOptions best = options;
  Footprint least = Footprint::of(model, options);
  while (save_more(options)) {
    Footprint footprint = Footprint::of(model, options);
    if (footprint.total() <= budget) return options;
    if (footprint.total() >= least.total()) continue;
    least = std::move(footprint);
    best = options;
  }
  const auto [weights, state, scratch] = least.sections;
  throw Error(
      "the model needs at least {} of memory (weights {}, state {}, scratch {}), but the budget is "
      "{}\n"
      "  largest: {}\n"
      "  to fix:  raise --memory-budget if the device has room, or make the model smaller{}",
      byte_count(least.total()), byte_count(weights), byte_count(state), byte_count(scratch),
      byte_count(budget), largest_tensors(least.buffers), advice_on_dimensions(model, best, least));
}

}  // namespace lmc
