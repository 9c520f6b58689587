#include "tools/training/tasks/forecast/forecaster.h"

#include <algorithm>
#include <cmath>

#include "support/error.h"
#include "tools/common/console.h"
#include "tools/compiling/model/properties.h"
#include "tools/training/tables/csv.h"
#include "tools/training/tasks/reading_options.h"

namespace lmc {
namespace {

/// That of the training data's dates, which settles a tie in a later file.
constexpr const char* kDateOrderProperty = "date_order";

TableRequest request_of(const Model& model) {
  const auto setting = [&model](const char* key) { return model.property(key).value_or("auto"); };
  std::vector<std::string> names = split_names(model.property("features").value_or(""));
  const bool with_other_numbers = names.empty();
  names.insert(names.begin(), model.property("target").value_or(""));
  return {.names = names,
          .with_other_numbers = with_other_numbers,
          .decimal = setting("decimal"),
          .time = setting("time"),
          .series = setting("series"),
          .dates = {setting("dates"), model.property(kDateOrderProperty).value_or("")},
          .max_gap = number_property(model, "max_gap", TableRequest().max_gap, 1.0)};
}

}  // namespace

int64_t rows_before(const Series& series, const Table& table, int64_t time) {
  if (time == table.size()) return series.size();
  return std::ranges::lower_bound(series.times, table.times[time]) - series.times.begin();
}

Forecaster::Forecaster(const Model& model)
    : horizon_(number_property<int64_t>(model, "horizon", 1, 1)),
      request_(request_of(model)),
      question_(strf("{} by {}", join(request_.names, ","), horizon_)),
      scales_(noted_scales(model, question_)) {
  if (scales_.empty()) return;
  request_.names.clear();
  for (const ColumnScale& column : scales_.begin()->second.columns)
    request_.names.push_back(column.name);
  request_.with_other_numbers = false;
  for (const auto& [name, scales] : scales_) {
    if (!scales.columns.empty() && scales.columns.size() == request_.names.size()) continue;
    throw Error("the property '{}' of {} is damaged: it lacks columns", kScalesProperty,
                model.path);
  }
}

void Forecaster::take_rows_as_they_come() {
  request_.time = "none";
  request_.series = "none";
  request_.skips_empty_rows = true;
}

Table Forecaster::read(const std::filesystem::path& path) {
  Table table = read_table(path, request_);
  request_.names = table.names;
  request_.with_other_numbers = false;
  if (!table.date_order.empty()) request_.dates.usual = table.date_order;
  return table;
}

void Forecaster::settle(Model& model, const RunFlags& flags) {
  settle_dimensions(model, with_dimension_of_data(flags, "inputs", 2 * std::ssize(request_.names)));
  steps_ = model.dimension("steps");
  batch_ = model.dimension("batch");
}

void Forecaster::learn(const Part<Table>& training, Module& model) {
  for (const Series& series : training.file->series) {
    const int64_t rows = rows_before(series, *training.file, training.end);
    const auto has_window = [this](int64_t reach) { return reach >= steps_ + horizon_; };
    if (scales_.contains(series.name) ||
        std::ranges::none_of(std::span(series.reach).first(rows), has_window)) {
      continue;
    }
    scales_[series.name] = measure_scales(series, request_.names, rows, horizon_);
  }
  note_scales(model, question_, scales_);
  if (!request_.dates.usual.empty()) model.properties[kDateOrderProperty] = request_.dates.usual;
}

const Scales& Forecaster::scales_of(const Series& series, int64_t rows) {
  if (!scales_.contains(series.name)) {
    print_note(strf("{} was not among the training data's, so its own past scales it",
                    series.name.empty() ? "the series" : strf("the series '{}'", series.name)));
    scales_[series.name] = measure_scales(series, request_.names, rows, horizon_);
  }
  return scales_.at(series.name);
}

std::vector<SeriesWindow> Forecaster::windows_in(const Part<Table>& part,
                                                 std::string_view purpose) {
  std::vector<SeriesWindow> windows;
  bool has_gaps = false;
  for (const Series& series : part.file->series) {
    const int64_t end = rows_before(series, *part.file, part.end);
    for (int64_t row = rows_before(series, *part.file, part.begin); row < end; ++row) {
      if (!series.has_target[row] || series.reach[row] < steps_ + horizon_) continue;
      windows.push_back({&series, &scales_of(series, row - horizon_ + 1), row});
    }
    has_gaps |= !series.gaps.empty();
  }
  if (!windows.empty()) return windows;
  throw Error(
      "too few rows: {} has {} for {}, but a window and its forecast need {} in a row, with no gap "
      "or missing target\n"
      "  to fix: give more rows, or a shorter window with --dim steps=N{}",
      part.path, part.size(), purpose, steps_ + horizon_,
      has_gaps ? ",\n          or let windows span the gaps with a larger --set max_gap=N" : "");
}

SeriesWindow Forecaster::last_window(const Series& series, const std::filesystem::path& origin) {
  const int64_t reach = series.reach.back();
  if (reach >= steps_)
    return {&series, &scales_of(series, series.size()), series.size() - 1 + horizon_};
  const std::string whose = series.name.empty() ? "" : strf(" of '{}'", series.name);
  std::string since;
  if (reach < series.size()) {
    const bool starts_unknown = series.reach[series.size() - reach - 1] == 0;
    since = starts_unknown ? " since a missing value that has none before it"
                           : " since the gap " + series.gaps.back();
  }
  throw Error("too few rows: {} has {}{}{}, but a forecast needs the last {}", origin, reach, whose,
              since, steps_);
}

void Forecaster::write_series(Session& session, std::span<const SeriesWindow> all,
                              std::span<const int64_t> chosen) const {
  std::vector<double> inputs;
  for (int64_t step = 0; step < steps_; ++step) {
    for (const int64_t example : chosen) {
      const SeriesWindow& window = all[example];
      const int64_t row = window.row - horizon_ - (steps_ - 1) + step;
      for (size_t i = 0; i < request_.names.size(); ++i) {
        const std::vector<double>& x = window.series->columns[i];
        const ColumnScale& scale = window.scales->columns.at(i);
        inputs.push_back((x[row] - scale.mean) / scale.deviation);
        inputs.push_back(step == 0 ? 0 : (x[row] - x[row - 1]) / scale.change);
      }
    }
  }
  session.write("series", inputs);
}

void Forecaster::write_changes(Session& session, std::span<const SeriesWindow> all,
                               std::span<const int64_t> chosen) const {
  std::vector<double> changes;
  for (const int64_t example : chosen) {
    const auto& [series, scales, row] = all[example];
    const std::vector<double>& y = series->columns[0];
    changes.push_back((y[row] - y[row - horizon_]) / scales->forecast);
  }
  session.write("change", changes);
}

std::vector<double> Forecaster::forecast(Session& session,
                                         std::span<const SeriesWindow> windows) const {
  std::vector<double> forecasts;
  for_each_batch(0, std::ssize(windows), batch_,
                 [&](std::span<const int64_t> chosen, int64_t fresh) {
                   session.throw_if_interrupted();
                   write_series(session, windows, chosen);
                   session.run("forward");
                   const std::vector<double> changes = session.read("forecast");
                   for (int64_t i = 0; i < fresh; ++i) {
                     const auto& [series, scales, row] = windows[chosen[i]];
                     forecasts.push_back(series->columns[0][row - horizon_] +
                                         changes.at(i) * scales->forecast);
                   }
                 });
  return forecasts;
}

Figures Forecaster::measure(Session& session, std::span<const SeriesWindow> windows) const {
  const std::vector<double> forecasts = forecast(session, windows);
  double loss = 0;
  double error = 0;
  double baseline = 0;
  for (size_t i = 0; i < windows.size(); ++i) {
    const auto& [series, scales, row] = windows[i];
    const std::vector<double>& y = series->columns[0];
    loss += std::pow((forecasts[i] - y[row]) / scales->forecast, 2);
    error += std::pow(forecasts[i] - y[row], 2);
    baseline += std::pow(y[row - horizon_] - y[row], 2);
  }
  const auto count = static_cast<double>(windows.size());
  return {{"loss", loss / count}, {"mse", error / count}, {"baseline_mse", baseline / count}};
}

}  // namespace lmc
