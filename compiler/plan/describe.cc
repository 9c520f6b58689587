#include "compiler/plan/describe.h"

#include <algorithm>
#include <cctype>
#include <numeric>

#include "compiler/ir/type.h"
#include "schema/envelope.h"
#include "schema/plan_generated.h"
#include "schema/sizes.h"
#include "schema/untrusted.h"
#include "support/error.h"

namespace lmc {
namespace {

using Commands = std::vector<std::unique_ptr<plan::CommandT>>;

std::string lower_case(std::string name) {
  for (char& c : name) c = static_cast<char>(std::tolower(c));
  return name;
}

void resolve(plan::ProductT& product, const Sizes& size) {
  for (int64_t* extent : {&product.m, &product.n, &product.k}) *extent = size(*extent);
}

void resolve(const Commands& commands, const Sizes& size) {
  for (const auto& command : commands) {
    if (plan::ProductT* product = command->action.AsProduct()) resolve(*product, size);
    if (plan::BatchedProductT* batch = command->action.AsBatchedProduct(); batch && batch->first) {
      batch->count = size(batch->count);
      resolve(*batch->first, size);
    }
    if (plan::LoopT* loop = command->action.AsLoop()) {
      loop->count = size(loop->count);
      resolve(loop->body, size);
    }
  }
}

/// Puts numbers in place of the sizes that a description shows.
void resolve(plan::PlanT& plan, const Sizes& size) {
  for (plan::Buffer& buffer : plan.buffers)
    buffer = {buffer.offset(), size(buffer.size()), buffer.section()};
  for (const auto& tensor : plan.tensors) tensor->shape = size(tensor->shape);
  for (const auto& kernel : plan.kernels) kernel->blocks = size(kernel->blocks);
  for (const auto& entry : plan.entries) resolve(entry->commands, size);
}

// Nested loops may count past any integer.
double count_launches(const Commands& commands) {
  double count = 0;
  for (const auto& command : commands) {
    const plan::LoopT* loop = command->action.AsLoop();
    count += loop ? static_cast<double>(loop->count) * count_launches(loop->body) : 1;
  }
  return count;
}

std::string details_of(const plan::CommandT& command, const plan::PlanT& plan) {
  if (const plan::LaunchT* launch = command.action.AsLaunch()) {
    const plan::KernelT& kernel = *plan.kernels.at(launch->kernel);
    return strf("{}, {}", kernel.symbol,
                counted(kernel.blocks, kernel.threads > 0 ? "block" : "task"));
  }
  if (const plan::ProductT* product = command.action.AsProduct()) {
    const plan::LaunchT* then = product->epilogue ? product->epilogue->launch.get() : nullptr;
    return strf("{} x {} x {}{}{}", product->m, product->k, product->n,
                product->quantized ? " in int8" : "",
                then ? ", then " + plan.kernels.at(then->kernel)->symbol : "");
  }
  if (const plan::BatchedProductT* batch = command.action.AsBatchedProduct();
      batch && batch->first) {
    return strf("{} of {} x {} x {}", batch->count, batch->first->m, batch->first->k,
                batch->first->n);
  }
  if (const plan::CollectiveT* collective = command.action.AsCollective()) {
    int64_t bytes = 0;
    for (const auto& each : collective->transfers) {
      bytes += each->count * byte_size(static_cast<DType>(each->dtype));
    }
    return strf("{} from each rank", byte_count(bytes));
  }
  const plan::LoopT* loop = command.action.AsLoop();
  return loop ? counted(loop->count, "step") : "cuDNN";
}

std::string describe_commands(const Commands& commands, const plan::PlanT& plan, size_t depth) {
  std::string text;
  for (size_t i = 0; i < commands.size(); ++i) {
    const plan::CommandT& command = *commands[i];
    text += strf("{:{}} {} ({}{}{})\n", i, 4 * depth, command.label, details_of(command, plan),
                 command.lane == 0 ? "" : strf("; lane {}", command.lane),
                 command.after.empty() ? "" : "; after " + join(command.after, ", "));
    if (const plan::LoopT* loop = command.action.AsLoop())
      text += describe_commands(loop->body, plan, depth + 1);
  }
  return text;
}

std::string describe_entry(const std::string& title, const Commands& commands,
                           const plan::PlanT& plan) {
  return strf("\n{}, launches: {:.0f}\n{}", title, count_launches(commands),
              describe_commands(commands, plan, 1));
}

std::string size_of(const plan::LayoutT& layout, const plan::PlanT& plan) {
  std::vector<int64_t> ends;
  for (const auto& each : layout.placements) {
    int64_t start = 0;
    for (const uint32_t lower : each->above) start = std::max(start, ends.at(lower));
    ends.push_back(start + plan.buffers.at(each->buffer).size());
  }
  return byte_count(ends.empty() ? 0 : std::ranges::max(ends));
}

std::string describe_memory(const plan::PlanT& plan) {
  if (plan.saved) {
    std::vector<std::string> workspaces;
    for (const auto& entry : plan.entries) {
      if (entry->workspace) workspaces.push_back(size_of(*entry->workspace, plan));
    }
    return strf("stateless: saves {}, with a workspace of {}\n", size_of(*plan.saved, plan),
                join(workspaces, ", then "));
  }
  const std::vector<int64_t>& bytes = plan.section_bytes;
  return strf("peak memory: {} (weights {}, state {}, scratch {})\n",
              byte_count(std::accumulate(bytes.begin(), bytes.end(), int64_t{0})),
              byte_count(bytes.at(0)), byte_count(bytes.at(1)), byte_count(bytes.at(2)));
}

std::string describe_header(const plan::PlanT& plan) {
  std::string text =
      strf("plan for {} {} in {}\n", lower_case(EnumNameDevice(plan.target->device)),
           plan.target->architecture, lower_case(EnumNamePrecision(plan.target->precision)));
  if (plan.target->architecture.starts_with("compute_"))
    text += "holds PTX, sized with caution for a GPU that lmc has no description of\n";
  if (plan.ranks > 0) text += strf("for rank {} of {}\n", plan.rank, plan.ranks);
  if (!plan.libraries.empty()) text += strf("libraries: {}\n", join(plan.libraries, ", "));
  std::vector<std::string> dimensions;
  for (const auto& dimension : plan.dimensions)
    dimensions.push_back(strf("{}{}={}", dimension->name,
                              std::ranges::count(plan.bounded, dimension->name) > 0 ? "<" : "",
                              dimension->extent));
  if (!dimensions.empty()) text += strf("dimensions: {}\n", join(dimensions, ", "));
  if (!plan.bounded.empty()) text += "the sizes below are those of a call at the bounds\n";
  text += describe_memory(plan);
  for (const auto& tensor : plan.tensors) {
    text += strf("  {} {}: {}[{}]\n", lower_case(EnumNameRole(tensor->role)), tensor->name,
                 lower_case(EnumNameDType(tensor->dtype)), join(tensor->shape, ","));
  }
  return text;
}

}  // namespace

std::string describe_plan(std::string_view bytes, std::string_view origin) {
  const Envelope envelope = unseal(bytes, FileKind::kPlan, origin);
  const auto* root = verified_root<plan::Plan>(envelope.flatbuffer);
  if (!root || !root->target()) throw Error("{} is not a valid plan", origin);
  check_format_version(root->format_version(), origin);
  const std::unique_ptr<plan::PlanT> plan(root->UnPack());
  Extents bounds;
  for (const std::string& name : plan->bounded) {
    for (const auto& dimension : plan->dimensions) {
      if (dimension->name == name) bounds.push_back(dimension->extent);
    }
  }
  resolve(*plan, Sizes(bounds, plan->formulas));

  std::string text = describe_header(*plan);
  if (!envelope.weights.empty())
    text += strf("carries {} of weights\n", byte_count(std::ssize(envelope.weights)));
  if (!envelope.vocabulary.empty()) {
    text += strf("carries a vocabulary of {}\n",
                 counted(std::ranges::count(envelope.vocabulary, '\n'), "token"));
  }
  for (const auto& entry : plan->entries)
    text += describe_entry("@" + entry->name, entry->commands, *plan);
  if (!plan->refresh.empty())
    text += describe_entry("when a parameter is written", plan->refresh, *plan);
  return text;
}

}  // namespace lmc
