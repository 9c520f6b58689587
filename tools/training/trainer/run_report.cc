#include "tools/training/trainer/run_report.h"

#include <algorithm>
#include <vector>

#include "support/format.h"
#include "tools/training/trainer/line_chart.h"

namespace lmc {

std::string metrics_line(const EpochRecord& record, const Task& task) {
  JsonObject line;
  line.add("epoch", record.epoch)
      .add("steps", record.steps)
      .add("learning_rate", record.learning_rate);
  add_figures(line, "train_", record.train);
  add_figures(line, "valid_", record.valid);
  line.add("seconds", record.effort.seconds)
      .add(strf("{}_per_second", task.items()), record.effort.items_per_second());
  return to_string(line);
}

std::string log_line(const EpochRecord& record, const Task& task) {
  const Figure& train = record.train.back();
  std::string valid;
  for (const auto& [name, value] : record.valid) {
    if (name == train.name) {
      valid += strf("  valid {:.5g}", value);
    } else if (!valid.empty() && !is_baseline(name)) {
      valid += strf("  {} {:.5g}", name, value);
    }
  }
  return strf("lr {:.4g}  train {} {:.5g}{}  {:.0f} {}/s", record.learning_rate, train.name,
              train.value, valid, record.effort.items_per_second(), task.items());
}

std::string draw_curves(const RunState& state, const Task& task, const EpochRecord* stop) {
  std::vector<LineChart> charts;
  const auto plot = [&charts](const char* series, double epoch, const Figures& figures) {
    for (const auto& [name, value] : figures) {
      if (is_baseline(name)) continue;
      auto chart = std::ranges::find(charts, name, &LineChart::title);
      if (chart == charts.end()) chart = charts.insert(chart, {.title = name, .x_label = "epoch"});
      chart->series[series].push_back({epoch, value});
    }
  };
  for (const auto& [epoch, loss_sum, batches] : state.curve.points) {
    plot("train", epoch, task.describe_loss(loss_sum / static_cast<double>(batches)));
  }
  for (const EpochRecord& record : state.history) {
    plot("valid", static_cast<double>(record.epoch), record.valid);
  }
  if (stop != nullptr && !state.curve.points.empty()) {
    plot("valid", state.curve.points.back().epoch, stop->valid);
  }
  return draw_svg(charts);
}

}  // namespace lmc
