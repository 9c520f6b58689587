#include "runtime/cuda/executor.h"

#include <algorithm>
#include <array>
#include <set>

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
      kernels_(plan, gpu) {
  add_lane(0);
  stream_ = own_stream();
  const auto clear_arena = [&] {
    for (const DeviceMemory* part : {weights_.get(), &rest_}) {
      driver().cuMemsetD8Async(part->address(), 0, part->size(), stream());
    }
  };
  clear_arena();
  for (const Entry* entry : plan.all_entries()) {
    for (const Command& outermost : entry->commands) {
      add_lane(outermost.lane);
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

/// Lane 0 is the critical path: its blocks go first when multiprocessors come free.
void Executor::add_lane(uint32_t lane) {
  if (streams_.contains(lane)) return;
  int lowest = 0;
  int highest = 0;
  driver().cuCtxGetStreamPriorityRange(&lowest, &highest);
  streams_[lane] = create(driver().cuStreamCreateWithPriority, driver().cuStreamDestroy,
                          CU_STREAM_NON_BLOCKING, lane == 0 ? highest : lowest);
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
  } else if (!layers_) {
    layers_ = load_cudnn(plan_, user);
  }
  constexpr std::array<int64_t, kMaxLoopDepth> kFirstIterations{};
  dispatch(command, entry, {weights_->address(), arena(), kFirstIterations, lane, stream()});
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
    dispatch(command, entry, {weights_->address(), arena(), iterations, outermost.lane, stream});
  });
}

Owned<CUgraphExec> Executor::capture_in_lanes(const Entry& entry) {
  std::set<CUstream> side_streams;
  for (const Command& command : entry.commands) {
    if (command.lane != 0) side_streams.insert(streams_.at(command.lane).get());
  }
  // In a capture, events only draw the graph's edges: they cost nothing when it runs.
  std::vector<Owned<CUevent>> events;
  const auto mark = [&](CUstream on) {
    CUevent event = events.emplace_back(new_event(CU_EVENT_DISABLE_TIMING)).get();
    driver().cuEventRecord(event, on);
    return event;
  };
  const auto await = [](CUstream on, CUevent event) {
    driver().cuStreamWaitEvent(on, event, CU_EVENT_WAIT_DEFAULT);
  };
  return capture(own_stream(), [&] {
    for (CUstream side : side_streams) await(side, mark(own_stream()));
    std::vector<CUevent> finished;
    for (const Command& command : entry.commands) {
      CUstream lane = streams_.at(command.lane).get();
      for (const uint32_t earlier : command.after) {
        if (entry.commands[earlier].lane != command.lane) await(lane, finished[earlier]);
      }
      enqueue(command, entry, lane);
      finished.push_back(mark(lane));
    }
    for (CUstream side : side_streams) await(own_stream(), mark(side));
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
