#include "compiler/scan/local/gpu/stretches.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "compiler/scan/local/gpu/schedule.h"

namespace lmc {
namespace {

using Statement = BlockProgram::Statement;

constexpr int64_t kMostStretches = 64;
constexpr int64_t kLeastIterations = 2;
// With no carry, several blocks on a multiprocessor hide each other's waits.
constexpr int64_t kBlocksWithoutCarries = 4;
constexpr double kMostShare = 0.85;
// A stretch that adds less than this to the speed is left out.
constexpr double kLeastGain = 0.02;
// In instructions.
constexpr double kBarrierWork = 60;
constexpr double kMatmulWork = 40;

/// What the carries of one loop are computed from.
class CarrySlice {
 public:
  CarrySlice(const BlockProgram& program, size_t loop) : program_(program), loop_(loop) {
    for (size_t known = -1; known != scalars_.size();) {
      known = scalars_.size();
      const BlockProgram part = pruned();
      for (const ScalarId id :
           program.graph.needed_by(part.roots(part.loops[0]), [](ScalarId) { return false; })) {
        scalars_.insert(id);
        if (program.graph[id].kind == Scalar::Kind::kLoad)
          loaded_.insert(program.graph[id].integer);
      }
    }
  }

  BlockProgram pruned() const {
    BlockProgram part = program_;
    for (size_t number = part.loops.size(); number-- > 0;) {
      BlockProgram::Loop& loop = part.loops[number];
      std::erase_if(loop.carries, [&](const BlockProgram::Carry& carry) {
        return number != loop_ && !scalars_.contains(carry.current) &&
               !scalars_.contains(carry.final);
      });
      std::erase_if(loop.body, [&](const Statement& statement) {
        if (statement.loop) return part.roots(statement).empty();
        return std::ranges::none_of(statement.writes, [&](const BlockProgram::Write& write) {
          return loaded_.contains(write.store.argument);
        });
      });
    }
    return part;
  }

  std::set<BufferId> buffers() const {
    std::set<BufferId> buffers;
    for (const int64_t read : loaded_) {
      if (!program_.arrays.contains(read))
        buffers.insert(program_.graph.arguments()[read].address.buffer);
    }
    return buffers;
  }

 private:
  const BlockProgram& program_;
  size_t loop_;
  std::set<ScalarId> scalars_;
  std::set<int64_t> loaded_;
};

/// Whether the loop leaves the rest of its task anything but its carries.
bool fills_an_array_of_the_task(const BlockProgram& program, size_t loop) {
  return std::ranges::any_of(program.loops[loop].body, [&](const Statement& statement) {
    if (statement.loop) return fills_an_array_of_the_task(program, *statement.loop);
    return std::ranges::any_of(statement.writes, [&](const BlockProgram::Write& write) {
      const auto array = program.arrays.find(write.store.argument);
      return array != program.arrays.end() && array->second.loop == 0;
    });
  });
}

double work_of_an_iteration(const BlockProgram& program, const BlockSchedule& schedule,
                            size_t loop) {
  double work = kBarrierWork * static_cast<double>(schedule.phases_of(loop).size());
  for (const ScalarId id : schedule.live()) {
    if (schedule.loop_of(id) != loop) continue;
    work += program.graph[id].pattern.starts_with(BlockProgram::kMatmul) ? kMatmulWork : 1;
  }
  for (const Statement& statement : program.loops[loop].body) {
    if (!statement.loop) continue;
    work += static_cast<double>(program.loops[*statement.loop].steps.bound()) *
            work_of_an_iteration(program, schedule, *statement.loop);
  }
  return work;
}

}  // namespace

std::optional<Stretches> Stretches::of(const BlockProgram& program, int64_t multiprocessors) {
  std::vector<size_t> loops;
  for (const Statement& statement : program.loops[0].body) {
    if (statement.loop) loops.push_back(*statement.loop);
  }
  if (loops.size() != 1 || fills_an_array_of_the_task(program, loops[0])) return std::nullopt;
  const size_t loop = loops[0];
  const bool has_carries = !program.loops[loop].carries.empty();
  const int64_t room = multiprocessors * (has_carries ? 1 : kBlocksWithoutCarries);
  const int64_t most =
      std::min({room / std::max<int64_t>(program.blocks().bound(), 1),
                program.loops[loop].steps.bound() / kLeastIterations, kMostStretches});
  if (most < 2) return std::nullopt;

  const CarrySlice slice(program, loop);
  const std::set<BufferId> reread = slice.buffers();
  // One block would read what another may have replaced.
  if (std::ranges::any_of(program.graph.arguments(), [&](const Argument& argument) {
        return argument.is_written && reread.contains(argument.address.buffer);
      }))
    return std::nullopt;
  BlockProgram catching_up = slice.pruned();
  const auto work_of = [&](const BlockProgram& each) {
    return work_of_an_iteration(each, BlockSchedule(each), loop);
  };
  const double shrinking = has_carries ? 1 - work_of(catching_up) / work_of(program) : 1;
  // Each block must also catch up over the stretch of the one before it, and so takes a shorter
  // one.
  std::vector<double> ends{1};
  for (double length = shrinking; std::ssize(ends) < most; length *= shrinking) {
    if (has_carries && length < kLeastGain * ends.back()) break;
    ends.push_back(ends.back() + length);
  }
  if (1 / ends.back() > kMostShare) return std::nullopt;
  std::vector<int64_t> starts{0};
  for (const double end : ends) starts.push_back(std::llround(kWhole * end / ends.back()));
  return Stretches{loop, std::move(starts), 1 / ends.back(), std::move(catching_up), reread};
}

}  // namespace lmc
