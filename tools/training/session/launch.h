// A command as one of the processes that mpirun or srun started.
#pragma once

#include <cstring>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <type_traits>

#include "runtime/ranks/world.h"
#include "tools/common/handles.h"
#include "tools/training/session/flags.h"

namespace lmc {

using runtime::world;

/// Joins the other ranks if a launcher started any, and calls `run`. Only the first rank prints,
/// but for an error that it has not met.
void run_as_rank(std::string_view command, const RunFlags& flags, const std::function<void()>& run);

/// For a command that is not divided: says so, if a launcher started several processes.
void note_separate_copies(std::string_view command);

/// The least that any rank has, since plans for different budgets may differ in their collectives.
std::optional<int64_t> common_budget(std::optional<int64_t> own);

/// On this rank's GPU, or on its share of the processors unless `threads` says how many.
InstanceHandle create_instance_of_rank(const lmc_plan& plan, int threads);

/// For a decision that all ranks must share, and that rests on a clock or a file.
template <class Value>
requires std::is_arithmetic_v<Value> Value of_first_rank(Value value) {
  const std::string bytes =
      world().broadcast({reinterpret_cast<const char*>(&value), sizeof value}, "a step");
  std::memcpy(&value, bytes.data(), sizeof value);
  return value;
}

}  // namespace lmc
