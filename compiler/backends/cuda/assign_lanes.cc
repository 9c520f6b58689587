#include "compiler/backends/cuda/assign_lanes.h"

#include <algorithm>
#include <ranges>
#include <utility>

#include "compiler/backends/cuda/order.h"
#include "compiler/passes/pass.h"

namespace lmc {
namespace {

constexpr size_t kMaxLanes = 12;

std::vector<bool> longest_chain(const std::vector<Command>& commands, const Memory& memory,
                                const CompileOptions& options) {
  const size_t none = commands.size();
  std::vector<double> finish(none + 1);
  std::vector<size_t> previous(none, none);
  size_t last = none;
  for (size_t i = 0; i < commands.size(); ++i) {
    for (size_t j : commands[i].follows.nearest() | std::views::reverse) {
      if (finish[j] > finish[previous[i]]) previous[i] = j;
    }
    finish[i] = finish[previous[i]] + commands[i].microseconds(memory, options);
    if (finish[i] > finish[last]) last = i;
  }
  std::vector<bool> is_on_chain(none);
  for (size_t i = last; i != none; i = previous[i]) is_on_chain[i] = true;
  return is_on_chain;
}

/// The scan that runs beside this one on the GPU's second half, or else this one.
size_t partner_of(size_t scan, const std::vector<Command>& commands) {
  size_t next = scan + 1;
  while (next < commands.size() && !commands[next].claims_gpu()) ++next;
  const bool is_beside = commands[scan].claim == Command::Claim::kFirstHalf &&
                         next < commands.size() && !commands[next].follows.contains(scan);
  return is_beside ? next : scan;
}

// Side work that starts early takes multiprocessors from the chain. Beside a persistent scan it has
// those that the scan leaves idle, so it is made to wait for what the chain's next scan waits for.
void defer_side_work(std::vector<Command>& commands, const Memory& memory,
                     const CompileOptions& options) {
  const std::vector<bool> is_on_chain = longest_chain(commands, memory, options);
  std::vector<size_t> new_order;
  for (size_t scan = 0, start = 0; scan < commands.size(); ++scan) {
    if (!commands[scan].claims_gpu()) continue;
    const size_t first = std::exchange(scan, partner_of(scan, commands));
    if (!is_on_chain[first] && !is_on_chain[scan]) continue;
    std::vector<size_t> deferred;
    Buffers signal;
    for (size_t i = start; i < scan; ++i) {
      const bool is_needed =
          i == first || commands[first].follows.contains(i) || commands[scan].follows.contains(i);
      (is_needed ? new_order : deferred).push_back(i);
      if (is_on_chain[i] && i < first) signal = commands[i].writes;
    }
    signal.erase(Memory::kFaultBuffer);
    new_order.push_back(scan);
    for (size_t i : deferred) {
      if (!signal.empty()) commands[i].reads.insert(*signal.begin());
      new_order.push_back(i);
    }
    start = scan + 1;
  }
  while (new_order.size() < commands.size()) new_order.push_back(new_order.size());
  std::vector<Command> reordered;
  for (size_t i : new_order) reordered.push_back(std::move(commands[i]));
  commands = std::move(reordered);
  order_by_hazards(commands, /*shares_launches=*/false);
}

// A lane whose last command this one follows anyway, else a new lane, else the one idle longest.
size_t side_lane(const Command& command, const std::vector<size_t>& last_of_lane) {
  size_t best = 0;
  for (size_t lane = 1; lane < last_of_lane.size(); ++lane) {
    const bool is_later = best == 0 || last_of_lane[lane] > last_of_lane[best];
    if (command.follows.contains(last_of_lane[lane]) && is_later) best = lane;
  }
  if (best != 0) return best;
  if (last_of_lane.size() < kMaxLanes) return last_of_lane.size();
  return std::min_element(last_of_lane.begin() + 1, last_of_lane.end()) - last_of_lane.begin();
}

/// cuBLAS splits such a sum, and keeps the parts in a workspace of its lane.
bool is_deep(const Command& command) {
  const auto* product = std::get_if<Product>(&command.action);
  return product && product->k.bound() >= 2 * std::max(product->m.bound(), product->n.bound());
}

// Where the workspace is the caller's memory, deep matmuls share a lane, even those of the chain.
// Each fills the GPU anyway.
void spread_over_lanes(std::vector<Command>& commands, const Memory& memory,
                       const CompileOptions& options) {
  const std::vector<bool> is_on_chain = longest_chain(commands, memory, options);
  std::vector<size_t> last_of_lane(1);
  size_t deep_lane = 0;
  for (size_t i = 0; i < commands.size(); ++i) {
    Command& command = commands[i];
    size_t lane = is_on_chain[i] ? 0 : side_lane(command, last_of_lane);
    if (options.is_stateless && is_deep(command)) {
      if (deep_lane == 0) deep_lane = lane;
      lane = deep_lane;
    }
    last_of_lane.resize(std::max(last_of_lane.size(), lane + 1));
    last_of_lane[lane] = i;
    command.lane = static_cast<int>(lane);
    for (size_t j : command.follows.nearest()) {
      if (commands[j].lane != command.lane) command.after.push_back(j);
    }
  }
}

const RegisteredPass kPass({
    .name = "assign-lanes",
    .summary = "on a GPU, share launches, and run side work beside the longest chain",
    .run_on_commands = assign_lanes,
});

}  // namespace

void assign_lanes(Program& program, const CompileOptions& options) {
  for (Entry& entry : program.entries) {
    order_by_hazards(entry.commands, /*shares_launches=*/true);
    defer_side_work(entry.commands, program.memory, options);
    spread_over_lanes(entry.commands, program.memory, options);
  }
}

}  // namespace lmc
