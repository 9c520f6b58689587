#include "runtime/cuda/lanes.h"

#include <set>
#include <vector>

#include "runtime/cuda/capture.h"

namespace lmc::runtime::cuda {

Lanes::Lanes(const Plan& plan) {
  add(0);
  for (const Entry* entry : plan.all_entries()) {
    for (const Command& command : entry->commands) add(command.lane);
  }
}

/// Lane 0 is the critical path: its blocks go first when multiprocessors come free.
void Lanes::add(uint32_t lane) {
  if (streams_.contains(lane)) return;
  int lowest = 0;
  int highest = 0;
  driver().cuCtxGetStreamPriorityRange(&lowest, &highest);
  streams_[lane] = create(driver().cuStreamCreateWithPriority, driver().cuStreamDestroy,
                          CU_STREAM_NON_BLOCKING, lane == 0 ? highest : lowest);
}

void Lanes::spread(const Entry& entry, CUstream origin,
                   const std::function<void(const Command&, CUstream)>& enqueue) const {
  std::set<CUstream> forks;
  for (const Command& command : entry.commands) forks.insert(stream(command.lane));
  forks.erase(origin);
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
  for (CUstream fork : forks) await(fork, mark(origin));
  std::vector<CUevent> finished;
  for (const Command& command : entry.commands) {
    CUstream lane = stream(command.lane);
    for (const uint32_t earlier : command.after) {
      if (entry.commands[earlier].lane != command.lane) await(lane, finished[earlier]);
    }
    enqueue(command, lane);
    finished.push_back(mark(lane));
  }
  for (CUstream fork : forks) await(origin, mark(fork));
}

}  // namespace lmc::runtime::cuda
