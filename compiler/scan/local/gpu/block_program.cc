#include "compiler/scan/local/gpu/block_program.h"

#include <algorithm>

namespace lmc {

Dim BlockProgram::blocks() const {
  Dim count = 1;
  for (const ScalarId coordinate : task) count = count * graph.extent(coordinate);
  return count;
}

std::vector<Argument> BlockProgram::parameters() const {
  std::vector<Argument> found;
  for (int64_t i = 0; const Argument& argument : graph.arguments()) {
    if (!arrays.contains(i++)) found.push_back(argument);
  }
  return found;
}

std::vector<ScalarId> BlockProgram::roots(const Statement& statement) const {
  if (statement.loop) return roots(loops[*statement.loop]);
  std::vector<ScalarId> found;
  for (const auto& [store, condition] : statement.writes) {
    std::ranges::copy(operands_of({store}), std::back_inserter(found));
    if (condition) found.push_back(*condition);
  }
  return found;
}

std::vector<ScalarId> BlockProgram::roots(const Loop& loop) const {
  std::vector<ScalarId> found;
  for (const Carry& carry : loop.carries) found.insert(found.end(), {carry.initial, carry.next});
  for (const Statement& statement : loop.body)
    std::ranges::copy(roots(statement), std::back_inserter(found));
  return found;
}

}  // namespace lmc
