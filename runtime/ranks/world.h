#pragma once

#include <cstdint>
#include <deque>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "lmc/runtime.h"
#include "runtime/ranks/watchdog.h"
#include "support/shard.h"

namespace lmc::runtime {

struct OpenMpi;

/// The processes of one run, and collectives on their host memory. Until `join`, this process is
/// the only one, and MPI is not loaded. All ranks must make the same calls in the same order, each
/// on the thread that joined.
class World {
 public:
  World();
  ~World();

  /// `alarm` is called if this rank ever waits `seconds` for the others. It must end the process.
  /// Throws Error if the process has started MPI before, which it can do only once.
  void join(int64_t seconds, Watchdog::Alarm alarm);
  /// Once all ranks have come here. The launcher takes any other exit for a failure of the run.
  void leave();
  /// In place of `leave`, after an error. Returns whether an earlier rank has met the same, and so
  /// reports it. It waits a few seconds at most, since the others may have met none.
  bool fail(std::string_view message);

  const Shard& self() const { return self_; }
  bool is_first() const { return self_.rank == 0; }
  bool is_alone() const { return self_.ranks == 1; }
  /// Among the ranks on this machine.
  int local_rank() const { return local_rank_; }
  int local_ranks() const { return local_ranks_; }
  /// How many ranks, this one included, may run on one of this one's processors.
  int sharers() const { return sharers_; }

  /// Puts a wait for the others that goes through another library under the same limit.
  Watchdog::Wait watch(std::string_view what) { return {watchdog_.get(), what}; }

  // These go on in the background, one after another, whenever `advance` or `finish` is called.

  void start_sum(void* data, int64_t count, lmc_dtype dtype);
  /// `target` gets `bytes` from each rank, in their order.
  void start_gather(const void* source, int64_t bytes, void* target);
  void advance();
  /// `what` completes "waiting for the other ranks in". If it is empty, the wait has no limit.
  void finish(std::string_view what);

  // These wait.

  void meet(std::string_view what) { any(false, what); }
  void sum(std::span<double> numbers, std::string_view what);
  bool any(bool holds, std::string_view what);
  int64_t least(int64_t own, std::string_view what);
  /// Each rank's part. They must be of one size.
  std::vector<std::string> gather(std::string_view part, std::string_view what);
  /// What the first rank gives.
  std::string broadcast(std::string content, std::string_view what);
  /// The same for a decision that all ranks must share, and that rests on a clock or a file.
  int64_t of_first_rank(int64_t own, std::string_view what);
  bool holds_on_first_rank(bool holds, std::string_view what) {
    return of_first_rank(holds ? 1 : 0, what) != 0;
  }
  /// Throws Error on every rank unless all give the same. `what` completes "differs in its".
  void require_same(std::string_view content, std::string_view what);

 private:
  using Request = void*;

  void find_neighbours();
  bool is_done(Request& request) const;
  void start_broadcast(void* data, int64_t bytes);

  std::unique_ptr<OpenMpi> mpi_;
  std::unique_ptr<Watchdog> watchdog_;
  void* failures_ = nullptr;  // a communicator on which nothing else can be pending
  Shard self_;
  int local_rank_ = 0;
  int local_ranks_ = 1;
  int sharers_ = 1;
  std::deque<std::function<void(Request*)>> waiting_;
  Request running_ = nullptr;
};

}  // namespace lmc::runtime
