#include "runtime/ranks/world.h"

#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <cstring>
#include <limits>
#include <thread>
#include <utility>

#include "runtime/core/dtype.h"
#include "runtime/ranks/open_mpi.h"
#include "runtime/text/digest.h"
#include "support/error.h"

namespace lmc::runtime {
namespace {

using Clock = std::chrono::steady_clock;

/// MPI takes temporary memory as large as what it sums. This much stays in the cache.
constexpr int64_t kPieceBytes = 1 << 20;
constexpr std::chrono::seconds kWaitForOtherFailures(3);

/// Polling is what moves the data. Once that has led nowhere for a while, the other ranks are busy,
/// and may need this processor.
void pause(Clock::time_point since) {
  constexpr std::chrono::milliseconds kEager(20);
  constexpr std::chrono::microseconds kNap(100);
  Clock::now() - since < kEager ? std::this_thread::yield() : std::this_thread::sleep_for(kNap);
}

template <class T>
std::vector<T> gather_values(World& world, const T& own, std::string_view what) {
  std::vector<T> all(world.self().ranks);
  world.start_gather(&own, sizeof own, all.data());
  world.finish(what);
  return all;
}

}  // namespace

World::World() = default;
World::~World() = default;

void World::join(int64_t seconds, Watchdog::Alarm alarm) {
  auto mpi = std::make_unique<OpenMpi>();
  int has_started = 0;
  mpi->initialized(&has_started);
  if (has_started != 0) {
    throw Error(
        "this process has started MPI before, so it cannot join the ranks of another run\n"
        "  to fix: start a process for each run, or give --alone to processes that are not one "
        "run");
  }
  mpi_ = std::move(mpi);
  watchdog_ = std::make_unique<Watchdog>(seconds, std::move(alarm));
  const Watchdog::Wait wait = watch("the start");
  int provided = 0;
  mpi_->init_thread(nullptr, nullptr, OpenMpi::kThreadFunneled, &provided);
  int rank = 0;
  int ranks = 0;
  mpi_->comm_rank(mpi_->world, &rank);
  mpi_->comm_size(mpi_->world, &ranks);
  self_ = {rank, ranks};
  mpi_->comm_dup(mpi_->world, &failures_);
  find_neighbours();
}

void World::find_neighbours() {
  struct Seat {
    std::array<char, 256> host;
    cpu_set_t processors;
  };
  Seat own{};
  gethostname(own.host.data(), own.host.size() - 1);
  sched_getaffinity(0, sizeof own.processors, &own.processors);
  const std::vector<Seat> seats = gather_values(*this, own, "the start");
  for (int64_t rank = 0; rank < self_.ranks; ++rank) {
    if (rank == self_.rank || seats[rank].host != own.host) continue;
    ++local_ranks_;
    cpu_set_t shared;
    CPU_AND(&shared, &own.processors, &seats[rank].processors);
    if (CPU_COUNT(&shared) > 0) ++sharers_;
    if (rank < self_.rank) ++local_rank_;
  }
}

void World::leave() {
  if (!mpi_) return;
  const Watchdog::Wait wait = watch("the end");
  mpi_->finalize();
  mpi_.reset();
}

bool World::fail(std::string_view message) {
  if (!mpi_) return false;
  const uint64_t own = Digest().add(message).value();
  std::vector<uint64_t> all(self_.ranks);
  Request request = nullptr;
  mpi_->iallgather(&own, sizeof own, mpi_->byte, all.data(), sizeof own, mpi_->byte, failures_,
                   &request);
  for (const Clock::time_point start = Clock::now(); !is_done(request); pause(start)) {
    if (Clock::now() - start > kWaitForOtherFailures) return false;
  }
  leave();
  return std::ranges::find(all, own) - all.begin() < self_.rank;
}

void World::start_sum(void* data, int64_t count, lmc_dtype dtype) {
  if (is_alone()) return;
  const int64_t piece = kPieceBytes / size_of(dtype);
  OpenMpi::Handle type = mpi_->datatype(dtype);
  for (int64_t first = 0; first < count; first += piece) {
    waiting_.emplace_back([=, this](Request* request) {
      mpi_->iallreduce(OpenMpi::in_place(), static_cast<char*>(data) + first * size_of(dtype),
                       static_cast<int>(std::min(piece, count - first)), type, mpi_->sum,
                       mpi_->world, request);
    });
  }
}

void World::start_gather(const void* source, int64_t bytes, void* target) {
  if (is_alone()) {
    std::copy_n(static_cast<const char*>(source), bytes, static_cast<char*>(target));
    return;
  }
  if (bytes > std::numeric_limits<int>::max()) {
    throw Error("a rank cannot send {} at once: start more ranks", byte_count(bytes));
  }
  waiting_.emplace_back([=, this](Request* request) {
    const auto count = static_cast<int>(bytes);
    mpi_->iallgather(source, count, mpi_->byte, target, count, mpi_->byte, mpi_->world, request);
  });
}

void World::start_broadcast(void* data, int64_t bytes) {
  for (int64_t first = 0; first < bytes; first += kPieceBytes) {
    waiting_.emplace_back([=, this](Request* request) {
      mpi_->ibcast(static_cast<char*>(data) + first,
                   static_cast<int>(std::min(kPieceBytes, bytes - first)), mpi_->byte, 0,
                   mpi_->world, request);
    });
  }
}

bool World::is_done(Request& request) const {
  int is_done = 0;
  mpi_->test(&request, &is_done, nullptr);
  return is_done != 0;
}

void World::advance() {
  while (running_ == nullptr || is_done(running_)) {
    running_ = nullptr;
    if (waiting_.empty()) return;
    waiting_.front()(&running_);
    waiting_.pop_front();
  }
}

void World::finish(std::string_view what) {
  for (advance(); running_ != nullptr;) {
    const Watchdog::Wait wait = watch(what);
    const Clock::time_point start = Clock::now();
    for (const size_t left = waiting_.size(); running_ != nullptr && waiting_.size() == left;) {
      pause(start);
      advance();
    }
  }
}

void World::sum(std::span<double> numbers, std::string_view what) {
  start_sum(numbers.data(), std::ssize(numbers), LMC_F64);
  finish(what);
}

bool World::any(bool holds, std::string_view what) {
  double count = holds ? 1 : 0;
  sum({&count, 1}, what);
  return count > 0;
}

int64_t World::least(int64_t own, std::string_view what) {
  return std::ranges::min(gather_values(*this, own, what));
}

std::vector<std::string> World::gather(std::string_view part, std::string_view what) {
  std::string all(part.size() * self_.ranks, '\0');
  start_gather(part.data(), std::ssize(part), all.data());
  finish(what);
  std::vector<std::string> parts(self_.ranks);
  for (size_t i = 0; i < parts.size(); ++i) parts[i] = all.substr(i * part.size(), part.size());
  return parts;
}

std::string World::broadcast(std::string content, std::string_view what) {
  if (is_alone()) return content;
  const int64_t bytes = of_first_rank(std::ssize(content), what);
  content.resize(bytes);
  start_broadcast(content.data(), bytes);
  finish(what);
  return content;
}

int64_t World::of_first_rank(int64_t own, std::string_view what) {
  if (is_alone()) return own;
  start_broadcast(&own, sizeof own);
  finish(what);
  return own;
}

void World::require_same(std::string_view content, std::string_view what) {
  if (is_alone()) return;
  const std::vector<uint64_t> all =
      gather_values(*this, Digest().add(content).value(), "the start");
  const auto other = std::ranges::find_if(all, [&](uint64_t digest) { return digest != all[0]; });
  if (other == all.end()) return;
  throw Error(
      "rank {} differs from rank 0 in its {}\n"
      "  to fix: give every rank the same lmc, files and options, on the same kind of device",
      other - all.begin(), what);
}

}  // namespace lmc::runtime
