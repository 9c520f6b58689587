#include "tools/compiling/plan/tune.h"

#include <algorithm>
#include <chrono>
#include <limits>

#include "support/error.h"
#include "tools/common/console.h"
#include "tools/common/handles.h"

namespace lmc {
namespace {

constexpr int kRanks = 9;
constexpr int kProfiledCalls = 10;
constexpr int kLaps = 5;
constexpr double kLapSeconds = 0.01;
// A smaller gain is as likely to be noise.
constexpr double kLeastGain = 1.01;

using Times = std::map<std::string, double>;
using Ranks = std::map<std::string, int>;

/// A plan on the GPU. Its inputs are zeros, which are valid as ids.
class Trial {
 public:
  explicit Trial(Compilation compilation)
      : knobs_(std::move(compilation.knobs)),
        plan_(load_plan(compilation.plan, "a plan to tune")),
        instance_(create_instance(*plan_, /*threads=*/0)) {}

  const auto& knobs() const { return knobs_; }

  /// Microseconds in the commands behind each knob.
  Times time_knobs() const {
    Times times;
    for (const auto& [entry, knobs] : knobs_) {
      std::vector<double> commands;
      const auto add = [](void* context, const char* /*label*/, double microseconds) {
        static_cast<std::vector<double>*>(context)->push_back(microseconds);
      };
      check(lmc_profile(instance_.get(), entry.c_str(), kProfiledCalls, add, &commands));
      for (size_t i = 0; i < knobs.size(); ++i) times[knobs[i]] += commands.at(i);
    }
    times.erase("");
    return times;
  }

  /// Microseconds in one call.
  double time_entry(const std::string& entry) const {
    seconds_for(entry, 1);
    const auto calls = static_cast<int>(kLapSeconds / seconds_for(entry, 1)) + 1;
    double best = std::numeric_limits<double>::infinity();
    for (int lap = 0; lap < kLaps; ++lap) best = std::min(best, seconds_for(entry, calls));
    return 1e6 * best / calls;
  }

 private:
  double seconds_for(const std::string& entry, int calls) const {
    const auto start = std::chrono::steady_clock::now();
    for (int call = 0; call < calls; ++call) check(lmc_run(instance_.get(), entry.c_str()));
    check(lmc_wait(instance_.get()));
    return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
  }

  std::map<std::string, std::vector<std::string>> knobs_;
  PlanHandle plan_;
  InstanceHandle instance_;
};

// A candidate may not fit this particular card. That costs its round, not the tuning.
Times time_round(Compilation compilation) try {
  return Trial(std::move(compilation)).time_knobs();
} catch (const Error& error) {
  print_note(strf("this round is skipped: {}", error.what()));
  return {};
}

void check_is_present(const Target& target) {
  if (!target.is_cuda())
    throw Error("--tune times choices for a GPU, but the target is {}", target);
  lmc_gpu_info gpu{};
  if (const std::unique_ptr<lmc_status, DestroyHandle> absent{lmc_gpu_query(0, &gpu)}) {
    throw Error("--tune needs the GPU to be in this machine\n{}", lmc_status_message(absent.get()));
  }
}

}  // namespace

CompileOptions tune(CompileOptions options,
                    const std::function<Compilation(const CompileOptions&)>& compile) {
  check_is_present(options.target);
  const Trial untuned(compile(options));
  Times best = untuned.time_knobs();
  Ranks winners;
  for (int rank = 1; rank < kRanks; ++rank) {
    print_note(strf("tuning: round {} of {}", rank, kRanks - 1));
    for (const auto& knob : best) options.ranks[knob.first] = rank;
    for (const auto& [knob, time] : time_round(compile(options))) {
      if (!best.contains(knob) || time * kLeastGain >= best[knob]) continue;
      best[knob] = time;
      winners[knob] = rank;
    }
  }

  // Commands were timed one at a time, but in a call they compete for the GPU.
  options.ranks = winners;
  const Trial tuned(compile(options));
  options.ranks.clear();
  for (const auto& [entry, knobs] : untuned.knobs()) {
    const double before = untuned.time_entry(entry);
    const double after = tuned.time_entry(entry);
    const bool gains = after * kLeastGain < before;
    print_note(strf("@{}: {:.1f} us{}", entry, before,
                    gains ? strf(", tuned {:.1f} us", after) : ", left as it is"));
    for (const std::string& knob : knobs) {
      if (gains && winners.contains(knob)) options.ranks[knob] = winners[knob];
    }
  }
  return options;
}

}  // namespace lmc
