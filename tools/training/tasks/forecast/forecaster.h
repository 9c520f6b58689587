#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <span>
#include <string>
#include <vector>

#include "tools/training/tables/table.h"
#include "tools/training/tasks/examples.h"
#include "tools/training/tasks/forecast/scales.h"

namespace lmc {

/// An example: the row to forecast, from those `horizon` and more before it.
struct SeriesWindow {
  const Series* series = nullptr;
  const Scales* scales = nullptr;
  int64_t row = 0;
};

/// Turns rows into the model's inputs, and its outputs into forecasts. The model sees and predicts
/// changes, so it can follow a trend to values that it was never trained on, and a forecast of 0
/// repeats the last value.
class Forecaster {
 public:
  explicit Forecaster(const Model& model);

  const std::vector<std::string>& columns() const { return request_.names; }
  int64_t horizon() const { return horizon_; }
  int64_t batch() const { return batch_; }

  /// As the first format's runs did, which knew nothing of times and series.
  void take_rows_as_they_come();
  /// The first file decides the columns of the others.
  Table read(const std::filesystem::path& path);
  /// Gives the model its dimensions, once a file has been read.
  void settle(Model& model, const RunFlags& flags);
  /// Measures the scales of each series that has none yet, and notes in the model what it learned.
  void learn(const Part<Table>& training, Module& model);

  /// For each of the part's rows that has its target, and a whole window before it. Throws Error if
  /// there are none.
  std::vector<SeriesWindow> windows_in(const Part<Table>& part, std::string_view purpose);
  /// For what follows the series. Throws Error if it ends in too few rows.
  SeriesWindow last_window(const Series& series, const std::filesystem::path& origin);

  void write_series(Session& session, std::span<const SeriesWindow> all,
                    std::span<const int64_t> chosen) const;
  void write_changes(Session& session, std::span<const SeriesWindow> all,
                     std::span<const int64_t> chosen) const;
  /// In the target's own units.
  std::vector<double> forecast(Session& session, std::span<const SeriesWindow> windows) const;
  Figures measure(Session& session, std::span<const SeriesWindow> windows) const;

 private:
  /// A series that training never saw is measured by its first `rows`, which must be the past.
  const Scales& scales_of(const Series& series, int64_t rows);

  int64_t horizon_;
  TableRequest request_;
  std::string question_;  // the settings that the scales are for
  ScalesBySeries scales_;
  int64_t steps_ = 0;
  int64_t batch_ = 0;
};

/// How many of the series' rows are from before one of its table's times.
int64_t rows_before(const Series& series, const Table& table, int64_t time);

}  // namespace lmc
