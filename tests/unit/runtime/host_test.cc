// Threads, control groups and shared libraries.

#include "runtime/cpu/host.h"

#include <atomic>
#include <chrono>
#include <limits>
#include <thread>

#include "runtime/cpu/thread_pool.h"
#include "support/files.h"
#include "support/shared_library.h"
#include "tests/unit/runtime/harness.h"

namespace lmc::test {
namespace {

using runtime::ThreadPool;

TEST(ThreadPool, RunsEachTaskOnce) {
  for (const int threads : {1, 2, 5}) {
    ThreadPool pool(threads);
    for (int64_t round = 0; round < 600; ++round) {
      std::vector<std::atomic<int>> runs(round % 150);
      pool.run(std::ssize(runs), [&](int64_t begin, int64_t end, int thread) {
        EXPECT_LT(thread, threads);
        for (int64_t task = begin; task < end; ++task) ++runs.at(task);
      });
      ASSERT_EQ(std::count(runs.begin(), runs.end(), 1), std::ssize(runs));
    }
  }
}

/// Returns only once every thread of the pool has called `body`.
void on_every_thread(ThreadPool& pool, const std::function<void()>& body) {
  std::atomic<int> arrived = 0;
  pool.run(pool.size(), [&](int64_t, int64_t, int) {
    body();
    for (++arrived; arrived < pool.size();) std::this_thread::yield();
  });
}

TEST(ThreadPool, WakesItsSleepers) {
  ThreadPool pool(3);
  std::atomic<int> calls = 0;
  for (int round = 0; round < 3; ++round) {
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
    on_every_thread(pool, [&] { ++calls; });
  }
  EXPECT_EQ(calls, 9);
}

TEST(ThreadPool, FlushesSubnormalsOnlyWhileItRuns) {
  const volatile float smallest = std::numeric_limits<float>::min();
  ThreadPool pool(2);
  on_every_thread(pool, [&] { EXPECT_EQ(smallest / 2, 0); });
  EXPECT_GT(smallest / 2, 0);
}

TEST(CpuQuota, IsTheTightestOfAGroupAndItsAncestors) {
  const TemporaryFolder root;
  create_directories(root.path / "outer/inner");
  write_file(root.path / "outer/inner/cpu.max", "max 100000\n");
  EXPECT_EQ(runtime::cpu_quota("0::/outer/inner\n", root.path), std::nullopt);
  write_file(root.path / "outer/cpu.max", "250000 100000\n");
  write_file(root.path / "cpu.max", "800000 100000\n");
  EXPECT_EQ(runtime::cpu_quota("0::/outer/inner\n", root.path), 3);
  EXPECT_EQ(runtime::cpu_quota("0::/unseen\n", root.path), 8);
}

TEST(CpuQuota, ReadsVersionOne) {
  const TemporaryFolder root;
  create_directories(root.path / "cpu/job");
  write_file(root.path / "cpu/cpu.cfs_quota_us", "-1\n");
  write_file(root.path / "cpu/cpu.cfs_period_us", "100000\n");
  write_file(root.path / "cpu/job/cpu.cfs_quota_us", "50000\n");
  write_file(root.path / "cpu/job/cpu.cfs_period_us", "100000\n");
  EXPECT_EQ(runtime::cpu_quota("3:cpuset:/\n2:cpu,cpuacct:/job\n", root.path), 1);
  EXPECT_EQ(runtime::cpu_quota("3:cpuset:/job\n2:cpu,cpuacct:/\n", root.path), std::nullopt);
}

TEST(SharedLibrary, SaysWhatNeededItWhatWasTriedAndTheCure) {
  const std::string message = error_of([] {
    SharedLibrary(
        {.title = "Absent 3", .sonames = {"liblmc-absent.so.3"}, .needed_by = "%y in @f"});
  });
  EXPECT_CONTAINS(message, "Absent 3 could not be loaded\n  needed by: %y in @f\n  tried:     ");
  EXPECT_CONTAINS(message, "liblmc-absent.so.3: cannot open shared object file");
  EXPECT_CONTAINS(message, "\n  to fix:    install Absent 3 and add its directory");
}

TEST(SharedLibrary, BindsSymbolsAndNamesAMissingOne) {
  const SharedLibrary library({.title = "libm", .sonames = {"libm.so.6"}, .in_toolkit = false});
  double (*root)(double) = nullptr;
  library.bind(root, "sqrt");
  EXPECT_EQ(root(9), 3);
  EXPECT_CONTAINS(error_of([&] { library.bind(root, "sqrt_v2"); }), "undefined symbol: sqrt_v2");
}

TEST(SharedLibrary, PrefersAVersionThatTheProcessHas) {
  const auto path_for = [](const char* first, const char* second) {
    return SharedLibrary::search({.sonames = {first, second}, .in_toolkit = false}).path;
  };
  EXPECT_CONTAINS(path_for("libanl.so.1", "libm.so.6"), "libm.so.6");
  EXPECT_CONTAINS(path_for("libanl.so.1", "libutil.so.1"), "libanl.so.1");
}

TEST(SharedLibrary, LooksForTheToolkitButNotTheDriverInTheChosenFolder) {
  const TemporaryFolder empty;
  const ScopedVariable chosen("LMC_CUDA_PATH", empty.path);
  const auto load = [](bool in_toolkit) {
    return error_of([=] { SharedLibrary({.sonames = {"libm.so.6"}, .in_toolkit = in_toolkit}); });
  };
  EXPECT_CONTAINS(load(true), "nowhere else, as LMC_CUDA_PATH is set");
  EXPECT_EQ(load(false), "");
}

}  // namespace
}  // namespace lmc::test
