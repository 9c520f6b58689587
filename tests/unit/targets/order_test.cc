#include "compiler/backends/cuda/order.h"

#include <gmock/gmock.h>

#include <random>
#include "compiler/backends/cpu/run_in_turn.h"

namespace lmc {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;

Command launch(std::string label, Buffers reads, Buffers writes) {
  return {.label = std::move(label),
          .action = Launch(),
          .reads = std::move(reads),
          .writes = std::move(writes)};
}

// Few buffers make one long chain, and many leave commands that nothing waits for.
std::vector<Command> random_commands(int count, int buffers) {
  std::mt19937 random(buffers);
  const auto any = [&] { return static_cast<BufferId>(random() % buffers); };
  std::vector<Command> commands;
  commands.reserve(count);
  for (int i = 0; i < count; ++i) commands.push_back(launch("", {any(), any()}, {any()}));
  return commands;
}

std::vector<std::set<size_t>> compare_every_pair(const std::vector<Command>& commands) {
  std::vector<std::set<size_t>> before(commands.size());
  for (size_t i = 0; i < commands.size(); ++i) {
    for (size_t j = i; j-- > 0;) {
      const bool conflict = overlap(commands[i].reads, commands[j].writes) ||
                            overlap(commands[i].writes, commands[j].reads);
      if (conflict && before[i].insert(j).second)
        before[i].insert(before[j].begin(), before[j].end());
    }
  }
  return before;
}

class RandomOrder : public testing::TestWithParam<std::tuple<int, bool>> {};

TEST_P(RandomOrder, IsWhatComparingEveryPairGives) {
  const auto [buffers, shares_launches] = GetParam();
  std::vector<Command> commands = random_commands(400, buffers);
  order_by_hazards(commands, shares_launches);

  const std::vector<std::set<size_t>> before = compare_every_pair(commands);
  for (size_t i = 0; i < commands.size(); ++i) {
    const Predecessors& found = commands[i].follows;
    std::vector<size_t> nearest;
    size_t settled = 0;
    for (size_t j = commands.size(); j-- > 0;) {
      ASSERT_EQ(found.contains(j), before[i].contains(j)) << i << " after " << j;
      const auto implies_it = [&](size_t k) { return before[k].contains(j); };
      if (!before[i].contains(j)) {
        settled = j;
      } else if (std::ranges::none_of(nearest, implies_it)) {
        nearest.push_back(j);
      }
    }
    ASSERT_EQ(found.nearest(), nearest) << i;
    ASSERT_EQ(found.settled(), settled) << i;
  }
}

INSTANTIATE_TEST_SUITE_P(Buffers, RandomOrder,
                         testing::Combine(testing::Values(2, 10, 60, 500), testing::Bool()));

TEST(Order, KernelsThatWaitForTheSameCommandsShareALaunch) {
  std::vector commands{launch("a", {}, {1}), launch("b", {1}, {2}), launch("c", {2}, {3}),
                       launch("d", {1}, {4}), launch("e", {4}, {5})};
  order_by_hazards(commands, /*shares_launches=*/true);
  ASSERT_EQ(commands.size(), 3);
  EXPECT_EQ(commands[1].label, "b; d");
  EXPECT_EQ(commands[2].label, "c; e");
  EXPECT_THAT(commands[0].follows.nearest(), IsEmpty());
  EXPECT_THAT(commands[2].follows.nearest(), ElementsAre(1));
}

TEST(Order, InTurnEachCommandFollowsAllBeforeIt) {
  Program program;
  std::vector<Command>& commands = program.entries.emplace_back().commands;
  commands.resize(200);
  run_in_turn(program, {});
  for (size_t i = 0; i < commands.size(); ++i) {
    EXPECT_EQ(commands[i].follows.settled(), i);
    EXPECT_FALSE(commands[i].follows.contains(i));
  }
}

}  // namespace
}  // namespace lmc
