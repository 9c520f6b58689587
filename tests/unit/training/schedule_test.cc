#include "tools/training/trainer/schedule.h"

#include <gtest/gtest.h>

namespace lmc {
namespace {

Schedule schedule_of(std::map<std::string, std::string> properties) {
  return {Model{.module = Module{.properties = std::move(properties)}}, /*epochs=*/std::nullopt};
}

TEST(Schedule, FallsOnAPlateauAndStopsEarly) {
  Schedule schedule = schedule_of({{"schedule", "plateau"},
                                   {"lr", "8"},
                                   {"decay", "0.5"},
                                   {"patience", "1"},
                                   {"early_stop", "4"}});
  std::vector<double> rates;
  for (const double loss : {3.0, 2.0, 2.5, 2.5, 2.5, 2.5}) {
    EXPECT_FALSE(schedule.stops_early());
    schedule.observe(loss);
    rates.push_back(schedule.rate(/*step=*/0, /*fraction=*/0));
  }
  EXPECT_EQ(rates, (std::vector<double>{8, 8, 8, 4, 4, 2}));
  EXPECT_EQ(schedule.best_epoch(), 1);
  EXPECT_TRUE(schedule.stops_early());
}

TEST(Schedule, WarmsUpUnderACosine) {
  const Schedule schedule =
      schedule_of({{"schedule", "cosine"}, {"lr", "1"}, {"epochs", "1"}, {"warmup", "4"}});
  EXPECT_DOUBLE_EQ(schedule.rate(0, 0), 0.25);
  EXPECT_DOUBLE_EQ(schedule.rate(4, 0.5), 0.5);
}

}  // namespace
}  // namespace lmc
