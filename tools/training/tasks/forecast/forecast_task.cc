#include "tools/training/tasks/forecast/forecast_task.h"

#include <array>
#include <cmath>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "runtime/text/digest.h"
#include "support/bytes.h"
#include "tools/common/console.h"
#include "tools/common/failures.h"
#include "tools/compiling/model/unused_options.h"
#include "tools/training/tasks/forecast/forecaster.h"
#include "tools/training/tasks/reading_options.h"

namespace lmc {
namespace {

/// Of all that the part's windows depend on.
uint64_t checksum_of(const Part<Table>& part) {
  Digest digest;
  for (const Series& series : part.file->series) {
    const int64_t rows = rows_before(series, *part.file, part.end);
    digest.add(series.name);
    for (const std::vector<double>& column : series.columns) {
      digest.add(bytes_of(std::span(column).first(rows)));
    }
    for (int64_t row = 1; row < rows; ++row) {
      if (!series.has_target[row] || series.reach[row] == 1) digest.add(strf("{} ", row));
    }
  }
  return digest.value();
}

class ForecastTask : public ExampleTask {
 public:
  ForecastTask(Model& model, const RunFlags& flags) : forecaster_(model) {
    if (began_in_format_1(model)) {
      print_note(
          "this run began without reading times, and goes on so: a new run would sort its rows and "
          "find gaps");
      forecaster_.take_rows_as_they_come();
    }
    parts_ = read_parts<Table>(flags, [this](const auto& path) { return forecaster_.read(path); });
    forecaster_.settle(model, flags);
    forecaster_.learn(parts_[0], *model.module);
    windows_ = {forecaster_.windows_in(parts_[0], "training"),
                forecaster_.windows_in(parts_[1], "validation"),
                forecaster_.windows_in(parts_[2], "the test")};
  }

  Entries entries() const override { return {"forward"}; }

  std::string describe_data() const override {
    const size_t series = parts_[0].file->series.size();
    return strf("{} windows{}, to forecast '{}' from '{}'", windows_[0].size(),
                series > 1 ? strf(" of {} series", series) : "", forecaster_.columns()[0],
                join(forecaster_.columns(), "', '"));
  }

  DataSource source(Split split) const override {
    const Part<Table>& part = parts_.at(static_cast<size_t>(split));
    return {part.path, checksum_of(part)};
  }

  Figures measure(Session& session, Split split) override {
    return forecaster_.measure(session, windows_.at(static_cast<size_t>(split)));
  }

  void judge(const Figures& valid, const Figures& test) const override {
    const auto is_worse = [](const Figures& x) { return x.at(1).value > x.at(2).value; };
    if (!is_worse(valid) && !is_worse(test)) return;
    print_note(
        strf("warning: the model is worse than its baseline, which repeats the last value: {} {}",
             is_worse(test) ? "test" : "valid", to_text(is_worse(test) ? test : valid)));
  }

 private:
  Examples training_examples() const override {
    return {0, std::ssize(windows_[0]), forecaster_.batch()};
  }

  void write_examples(Session& session, std::span<const int64_t> examples) override {
    forecaster_.write_series(session, windows_[0], examples);
    forecaster_.write_changes(session, windows_[0], examples);
  }

  Forecaster forecaster_;
  std::array<Part<Table>, 3> parts_;
  std::array<std::vector<SeriesWindow>, 3> windows_;
};

void print_forecast(const Forecaster& forecaster, const std::string& series, double value,
                    bool json) {
  if (!std::isfinite(value)) {
    throw Error("the forecast is not finite: the weights or the data hold NaN or huge values");
  }
  const std::string& target = forecaster.columns()[0];
  if (!json) {
    return print_result(strf("{}{}, {} ahead: {:.8g}", target,
                             series.empty() ? "" : " of " + series,
                             counted(forecaster.horizon(), "row"), value));
  }
  JsonObject result;
  if (!series.empty()) result.add("series", series);
  result.add("target", target).add("horizon", forecaster.horizon()).add("forecast", value);
  print_result(to_string(result));
}

}  // namespace

std::unique_ptr<Task> open_forecast_task(Model& model, const RunFlags& flags) {
  return std::make_unique<ForecastTask>(model, flags);
}

void eval_forecaster(Model model, const EvalFlags& flags, Caller& caller) {
  require_one_file(flags, caller.world());
  require_trained(model, kScalesProperty);
  Forecaster forecaster(model);
  const std::filesystem::path path = file_to_read(flags, flags.text);
  const Part<Table> rows = part_to_evaluate(whole_file(forecaster.read(path), path), flags);
  forecaster.settle(model, flags);
  const std::vector<SeriesWindow> windows = forecaster.windows_in(rows, "evaluation");
  Session session(std::move(model), flags, {"forward"}, caller);
  print_figures(forecaster.measure(session, windows), std::ssize(windows), caller.world(),
                flags.json);
}

void predict_forecaster(Model model, const PredictFlags& flags, Caller& caller) {
  refuse_second_source(flags);
  if (flags.prompt) throw UsageError("a forecaster takes no --prompt: give a CSV file with --data");
  refuse_unused(flags, {"--top", "--split"},
                "a forecast is one number, for the row after the last");
  require_trained(model, kScalesProperty);
  Forecaster forecaster(model);
  const std::filesystem::path path = file_to_read(flags, flags.text);
  const Table table = forecaster.read(path);
  forecaster.settle(model, flags);

  // A series that is too short must not keep the others from their forecasts.
  std::vector<SeriesWindow> windows;
  std::vector<std::string> failures;
  for (const Series& series : table.series) {
    try {
      windows.push_back(forecaster.last_window(series, path));
    } catch (const Error& error) {
      failures.emplace_back(error.what());
    }
  }
  if (!windows.empty()) {
    Session session(std::move(model), flags, {"forward"}, caller);
    const std::vector<double> forecasts = forecaster.forecast(session, windows);
    for (size_t i = 0; i < windows.size(); ++i) {
      print_forecast(forecaster, windows[i].series->name, forecasts[i], flags.json);
    }
  }
  if (!failures.empty()) throw Error("{}", join(failures, "\n"));
}

}  // namespace lmc
