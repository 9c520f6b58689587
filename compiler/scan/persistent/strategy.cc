// One kernel for the whole loop, with the weights on chip. It needs a GPU, a body whose rows never
// meet, and room.
#include "compiler/scan/strategy.h"

#include <algorithm>

#include "compiler/analysis/dataflow.h"
#include "compiler/ir/origin.h"
#include "compiler/ops/contraction.h"
#include "compiler/ops/ops.h"
#include "compiler/scan/persistent/emit_persistent.h"
#include "compiler/scan/persistent/halves.h"

namespace lmc {
namespace {

// The time of the matmuls that can run beside the scan, as those of a weight's gradient can.
double side_work_microseconds(const Node& scan, const CompileOptions& options) {
  const ValueSet before = reachable(inputs(scan), sources);
  ValueSet after(scan.results().begin(), scan.results().end());
  double multiplies = 0;
  for (const Node& node : scan.parent()->nodes) {
    if (std::ranges::any_of(inputs(node), [&](Value x) { return after.contains(x); })) {
      after.insert(node.results().begin(), node.results().end());
    } else if (node.is(kContract) && !before.contains(node.result())) {
      multiplies += static_cast<double>(Contraction::of(node).multiplies().bound());
    }
  }
  return options.target.costs.multiplying(multiplies, options.precision);
}

// A tiling that leaves multiprocessors to the side work is worth more than its own time says.
std::vector<cuda::Tiling> ranked_tilings(const Recurrence& sketch, const CompileOptions& options) {
  const double idle_use = options.target.costs.idle_use;
  const double side_work = side_work_microseconds(*sketch.node, options);
  const auto net_time = [&](const cuda::Tiling& tiling) {
    const double busy =
        static_cast<double>(tiling.blocks * tiling.teams()) / options.target.multiprocessors;
    return tiling.microseconds -
           std::clamp(idle_use * (1 - busy) * tiling.microseconds, 0.0, side_work);
  };
  std::vector<cuda::Tiling> tilings = cuda::find_tilings(sketch, options);
  std::ranges::stable_sort(tilings, {}, net_time);
  return tilings;
}

void require_weights(const ScanForm::Mixing& mixing) {
  const Node& node = *mixing.node;
  if (!node.is(kContract)) return;
  if (!mixing.weights)
    throw Unfit("both operands of {} change from step to step", as_written(node));
  if (mixing.weights != node.operand(1))
    throw Unfit("{} has its weights on the left of the state", as_written(node));
}

/// Where the form shows why there is no sketch, it names the op that is the cause.
Recurrence sketch_of(const ScanForm& form) {
  if (!form.commands.empty()) throw Unfit("its body holds {}", as_written(*form.commands.front()));
  try {
    return Recurrence::sketch(form.scan);
  } catch (const Unfit&) {
    std::ranges::for_each(form.mixings, require_weights);
    for (const std::vector<const Node*>& axes : form.meetings) {
      if (axes.size() == 2 && axes.front())
        throw Unfit("{} mixes the rows of the batch", as_written(*axes.front()));
    }
    throw;
  }
}

std::vector<Candidate> propose(const ScanForm& form, const CompileOptions& options) {
  if (!options.target.is_cuda()) throw Unfit("the target is not a GPU");
  const Scan scan = form.scan;
  const std::optional<ScanChoice>& earlier = scan.node().notes.choice;
  const bool has_half = earlier && earlier->half;
  const std::string remark =
      has_half ? strf("; for {} steps it shares the GPU with another scan", scan.steps()) : "";
  std::vector<Candidate> candidates;
  for (const cuda::Tiling& tiling :
       ranked_tilings(sketch_of(form), has_half ? on_half_the_gpu(options) : options)) {
    candidates.push_back({tiling.microseconds, to_string(tiling) + remark, tiling.numbers()});
  }
  return candidates;
}

class PersistentKernel final : public OwnKernel {
 public:
  PersistentKernel(Recurrence recurrence, const cuda::Teams& teams)
      : recurrence_(std::move(recurrence)), teams_(teams) {}

  double microseconds(const CompileOptions& options) const override {
    return cuda::tile(recurrence_, teams_, options).microseconds;
  }

  KernelSource write(const History& history, Memory& memory,
                     const CompileOptions& options) const override {
    return cuda::emit(recurrence_, cuda::tile(recurrence_, teams_, options), history, memory);
  }

 private:
  Recurrence recurrence_;
  cuda::Teams teams_;
};

Command lower(Scan scan, const Storage& storage) {
  using enum Command::Claim;
  const ScanChoice& choice = scan.node().notes.choice.value();
  Recurrence recurrence = Recurrence::of(scan, storage);
  Command command{.claim = !choice.half ? kWhole : choice.half == 0 ? kFirstHalf : kSecondHalf};
  command.note_arguments(recurrence.graph.arguments());
  command.action = std::make_shared<const PersistentKernel>(std::move(recurrence),
                                                            cuda::Teams::of(choice.tiling));
  return command;
}

}  // namespace

extern const Strategy kPersistentStrategy{
    .name = ScanStrategy::kPersistent.name,
    .manner = "on chip",
    .passes = {{Hook::kAfterPadding, "form-wavefronts"}, {Hook::kAfterPadding, "pair-scans"}},
    .propose = propose,
    .lower = lower,
};

}  // namespace lmc
