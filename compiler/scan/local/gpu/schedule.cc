#include "compiler/scan/local/gpu/schedule.h"

#include <algorithm>

namespace lmc {

BlockSchedule::BlockSchedule(const BlockProgram& program)
    : program_(program),
      live_(
          program.graph.needed_by(program.roots(program.loops[0]), [](ScalarId) { return false; })),
      scalars_(program.graph.size()),
      phases_(program.loops.size()) {
  find_loops();
  for (size_t loop = 0; loop < program.loops.size(); ++loop) order(loop);
}

Extents BlockSchedule::count_instructions() const {
  Extents counts(program_.loops.size(), 1);
  for (const ScalarId id : live_) ++counts[loop_of(id)];
  return counts;
}

void BlockSchedule::find_loops() {
  for (size_t number = 1; number < program_.loops.size(); ++number) {
    const BlockProgram::Loop& loop = program_.loops[number];
    scalars_[loop.time].loop = number;
    for (const BlockProgram::Carry& carry : loop.carries) {
      scalars_[carry.current] = {.loop = number, .is_fed = true};
      scalars_[carry.final].loop = loop.parent;
    }
  }
  for (const auto& [argument, array] : program_.arrays) arrays_[argument].loop = array.loop;
  for (const ScalarId id : live_) {
    const auto keep_inside = [&](size_t loop) {
      if (program_.loops[loop].depth > program_.loops[loop_of(id)].depth) scalars_[id].loop = loop;
    };
    const Scalar& scalar = program_.graph[id];
    for (const ScalarId operand : scalar.operands) keep_inside(loop_of(operand));
    if (scalar.kind == Scalar::Kind::kLoad && arrays_.contains(scalar.integer))
      keep_inside(arrays_.at(scalar.integer).loop);
  }
}

BlockSchedule::Time BlockSchedule::time_of(const std::vector<ScalarId>& scalars,
                                           size_t loop) const {
  Time time{loop};
  const auto wait_for = [&](const Time& other, int barriers) {
    if (other.loop != loop) return;
    time.phase = std::max(time.phase, other.phase + barriers);
    time.is_fed |= other.is_fed;
  };
  for (const ScalarId id : scalars) {
    const Scalar& scalar = program_.graph[id];
    wait_for(scalars_[id], 0);
    if (scalar.kind == Scalar::Kind::kLoad && arrays_.contains(scalar.integer))
      wait_for(arrays_.at(scalar.integer), 1);
  }
  return time;
}

void BlockSchedule::note_writes(const BlockProgram::Statement& statement, const Time& time) {
  for (const BlockProgram::Write& write : statement.writes) {
    const auto array = arrays_.find(write.store.argument);
    if (array == arrays_.end() || array->second.loop != time.loop) continue;
    array->second.phase = std::max(array->second.phase, time.phase);
    array->second.is_fed |= time.is_fed;
  }
  if (!statement.loop) return;
  for (const auto& inner : program_.loops[*statement.loop].body) note_writes(inner, time);
}

void BlockSchedule::order(size_t loop) {
  std::vector<Phase>& phases = phases_[loop];
  const auto reach = [&](int phase) { phases.resize(std::max<size_t>(phases.size(), phase + 1)); };
  reach(0);
  for (const BlockProgram::Statement& statement : program_.loops[loop].body) {
    const Time time = time_of(
        program_.graph.needed_by(program_.roots(statement), [](ScalarId) { return false; }), loop);
    reach(time.phase);
    phases[time.phase].push_back(&statement);
    note_writes(statement, time);
    if (!statement.loop) continue;
    for (const auto& carry : program_.loops[*statement.loop].carries) scalars_[carry.final] = time;
  }
  for (const ScalarId id : live_) {
    if (loop_of(id) != loop) continue;
    std::vector<ScalarId> sources = program_.graph[id].operands;
    sources.push_back(id);
    scalars_[id] = time_of(sources, loop);
    reach(phase_of(id));
  }
}

}  // namespace lmc
