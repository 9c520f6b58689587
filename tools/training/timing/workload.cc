#include "tools/training/timing/workload.h"

#include <algorithm>
#include <array>

#include "tools/common/stopwatch.h"

namespace lmc {

double Workload::seconds_for(int64_t calls) {
  check(lmc_wait(session_.instance()));
  const Stopwatch clock;
  for (int64_t i = 0; i < calls; ++i, ++calls_) {
    call();
  }
  check(lmc_wait(session_.instance()));
  return clock.seconds();
}

int64_t calls_per_batch(Workload& workload, double least_seconds) {
  workload.seconds_for(1);  // The first call sets things up.
  int64_t calls = 1;
  while (workload.seconds_for(calls) < least_seconds) calls *= 2;
  return calls;
}

double median_seconds_per_call(Workload& workload, int64_t calls) {
  constexpr int kTimedBatches = 5;
  std::array<double, kTimedBatches> seconds{};
  std::ranges::generate(seconds, [&] { return workload.seconds_for(calls); });
  std::ranges::sort(seconds);
  return seconds[kTimedBatches / 2] / static_cast<double>(calls);
}

Profile profile_commands(Session& session, const std::string& entry, int64_t repeats) {
  constexpr int64_t kMostRepeats = 20;
  Profile profile;
  const auto add = [](void* context, const char* label, double microseconds) {
    static_cast<Profile*>(context)->emplace_back(label, microseconds);
  };
  check(lmc_profile(session.instance(), entry.c_str(),
                    static_cast<int32_t>(std::min(repeats, kMostRepeats)), add, &profile));
  return profile;
}

}  // namespace lmc
