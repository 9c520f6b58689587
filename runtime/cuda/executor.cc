#include "runtime/cuda/executor.h"

#include <algorithm>
#include <array>

#include "runtime/core/error_context.h"
#include "runtime/core/trace_range.h"
#include "runtime/cuda/capture.h"

namespace lmc::runtime::cuda {

Executor::Executor(const Plan& plan, const lmc_gpu_info& gpu, World& world)
    : plan_(plan),
      world_(world),
      weights_(
          std::make_shared<DeviceMemory>(std::max<int64_t>(plan.weights_bytes, 1), "its weights")),
      rest_(std::max<int64_t>(plan.arena_bytes - plan.weights_bytes, 1), "its arena"),
      lanes_(plan),
      kernels_(plan, gpu) {
  stream_ = own_stream();
  const auto clear_arena = [&] {
    for (const DeviceMemory* part : {weights_.get(), &rest_}) {
      driver().cuMemsetD8Async(part->address(), 0, part->size(), stream());
    }
  };
  clear_arena();
  for (const Entry* entry : plan.all_entries()) {
    for (const Command& outermost : entry->commands) {
      for_each_command({&outermost, 1},
                       [&](const Command& command) { warm_up(command, *entry, outermost.lane); });
    }
  }
  clear_arena();
  driver().cuStreamSynchronize(stream());
}

Executor::~Executor() { driver().cuStreamSynchronize.unchecked(stream()); }

CUdeviceptr Executor::address(Range range) const {
  return (range.offset < plan_.weights_bytes ? weights_->address() : arena()) + range.offset;
}

void Executor::set_stream(CUstream stream) {
  if (stream == stream_) return;
  const Owned<CUevent> so_far = new_event(CU_EVENT_DISABLE_TIMING);
  driver().cuEventRecord(so_far.get(), stream_);
  driver().cuStreamWaitEvent(stream, so_far.get(), CU_EVENT_WAIT_DEFAULT);
  stream_ = stream;
}

/// Libraries allocate and load code on first use, which has no place in a capture. So each of
/// their commands runs once now, while the arena holds nothing that could be spoiled.
void Executor::warm_up(const Command& command, const Entry& entry, uint32_t lane) {
  if (std::holds_alternative<Loop>(command.action)) return;
  const std::string user = describe(command, entry);
  if (const auto* launch = std::get_if<Launch>(&command.action)) {
    return in_context([&] { kernels_.check_residency(*launch); }, "{}", user);
  }
  if (std::holds_alternative<Product>(command.action)) {
    if (!products_) products_ = load_cublas(plan_.precision, user);
  } else if (std::holds_alternative<Collective>(command.action)) {
    if (!collectives_) collectives_ = load_nccl(world_, user);
  } else if (std::holds_alternative<Convolution>(command.action)) {
    if (!convolutions_) convolutions_ = load_convolutions(plan_.precision, user);
  } else if (!layers_) {
    layers_ = load_cudnn(plan_, user);
  }
  constexpr std::array<int64_t, kMaxLoopDepth> kFirstIterations{};
  dispatch(command, entry, {bases(), kFirstIterations, lane, stream()});
  in_context([&] { driver().cuStreamSynchronize(stream()); }, "{}", user);
}

void Executor::dispatch(const Command& command, const Entry& entry, const Site& site) {
  const auto enqueue_action = [&] {
    if (const auto* launch = std::get_if<Launch>(&command.action)) {
      kernels_.enqueue(*launch, site);
    } else if (const auto* product = std::get_if<Product>(&command.action)) {
      products_->enqueue(*product, site);
    } else if (const auto* collective = std::get_if<Collective>(&command.action)) {
      collectives_->enqueue(*collective, site);
    } else if (const auto* convolution = std::get_if<Convolution>(&command.action)) {
      convolutions_->enqueue(*convolution, site);
    } else if (const auto* forward = std::get_if<CudnnForward>(&command.action)) {
      layers_->enqueue(*forward, site);
    } else {
      layers_->enqueue(std::get<CudnnBackward>(command.action), site);
    }
  };
  in_context(enqueue_action, "{}", describe(command, entry));
}

void Executor::enqueue(const Command& outermost, const Entry& entry, CUstream stream) {
  std::vector<int64_t> iterations;
  unroll(outermost, iterations, [&](const Command& command) {
    dispatch(command, entry, {bases(), iterations, outermost.lane, stream});
  });
}

Owned<CUgraphExec> Executor::capture_in_lanes(const Entry& entry) {
  return capture(own_stream(), [&] {
    lanes_.spread(entry, own_stream(),
                  [&](const Command& command, CUstream lane) { enqueue(command, entry, lane); });
  });
}

Executor::TimedGraph Executor::capture_timed(const Entry& entry) {
  TimedGraph timed;
  const auto mark = [&] {
    CUevent event = timed.marks.emplace_back(new_event(CU_EVENT_DEFAULT)).get();
    driver().cuEventRecordWithFlags(event, own_stream(), CU_EVENT_RECORD_EXTERNAL);
  };
  timed.graph = capture(own_stream(), [&] {
    mark();
    for (const Command& command : entry.commands) {
      const TraceRange range(command.label);
      enqueue(command, entry, own_stream());
      mark();
    }
  });
  return timed;
}

void Executor::run(const Entry& entry) {
  if (entry.commands.empty()) return;
  Owned<CUgraphExec>& graph = graphs_[&entry];
  if (!graph) graph = capture_in_lanes(entry);
  in_context([&] { driver().cuGraphLaunch(graph.get(), stream()); }, "@{}", entry.name);
}

void Executor::check_links() const {
  if (collectives_) collectives_->check();
}

void Executor::forget(const Entry& entry) {
  graphs_.erase(&entry);
  timed_graphs_.erase(&entry);
  for_each_command(entry.commands, [&](const Command& command) {
    if (const auto* product = std::get_if<Product>(&command.action)) products_->forget(*product);
  });
}

std::vector<double> Executor::time_commands(const Entry& entry) {
  TimedGraph& timed = timed_graphs_[&entry];
  if (!timed.graph) timed = capture_timed(entry);
  driver().cuGraphLaunch(timed.graph.get(), stream());
  driver().cuStreamSynchronize(stream());
  std::vector<double> times;
  for (size_t i = 0; i < entry.commands.size(); ++i) {
    float milliseconds = 0;
    driver().cuEventElapsedTime(&milliseconds, timed.marks[i].get(), timed.marks[i + 1].get());
    times.push_back(1000.0 * milliseconds);
  }
  return times;
}

}  // namespace lmc::runtime::cuda
