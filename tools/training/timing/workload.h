#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "tools/training/session/session.h"

namespace lmc {

/// One entry point, called again and again on the inputs that the session holds.
class Workload {
 public:
  Workload(Session& session, std::string entry) : session_(session), entry_(std::move(entry)) {}
  virtual ~Workload() = default;

  const std::string& entry() const { return entry_; }
  virtual std::optional<int64_t> words_per_call() const { return std::nullopt; }
  virtual void check_result() {}

  double seconds_for(int64_t calls);

 protected:
  virtual void call() { session_.run(entry_.c_str()); }

  Session& session_;
  std::string entry_;
  int64_t calls_ = 0;
};

/// How many calls take that long. Finding out is the warm-up.
int64_t calls_per_batch(Workload& workload, double least_seconds);
double median_seconds_per_call(Workload& workload, int64_t calls);

/// The label and the microseconds of each command.
using Profile = std::vector<std::pair<std::string, double>>;
Profile profile_commands(Session& session, const std::string& entry, int64_t repeats);

}  // namespace lmc
