#include "tools/training/tasks/forecast/scales.h"

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>
#include <optional>

#include "support/error.h"

namespace lmc {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(ColumnScale, name, mean, deviation, change)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Scales, columns, forecast)

namespace {

/// Of `term(row)` over the rows. It is 1 where that is 0, so that it can divide.
template <class Term>
double root_mean_square(std::span<const int64_t> rows, const Term& term) {
  double sum = 0;
  for (const int64_t row : rows) sum += term(row) * term(row);
  if (!std::isfinite(sum)) throw Error("the data holds values too large to square");
  return sum > 0 ? std::sqrt(sum / static_cast<double>(rows.size())) : 1;
}

}  // namespace

Scales measure_scales(const Series& series, std::span<const std::string> names, int64_t rows,
                      int64_t horizon) {
  const auto rows_that_look_back = [&](int64_t lag) {
    std::vector<int64_t> found;
    for (int64_t row = 0; row < rows; ++row) {
      if (series.reach[row] > lag) found.push_back(row);
    }
    return found;
  };
  const auto change_in = [&](const std::vector<double>& x, int64_t lag) {
    return root_mean_square(rows_that_look_back(lag),
                            [&](int64_t row) { return x[row] - x[row - lag]; });
  };
  const std::vector<int64_t> whole = rows_that_look_back(0);
  Scales scales;
  for (size_t i = 0; i < names.size(); ++i) {
    const std::vector<double>& x = series.columns[i];
    const double first = x[whole.at(0)];
    double offset = 0;  // From the first row, so that a constant column's mean is exact.
    for (const int64_t row : whole) offset += x[row] - first;
    const double mean = first + offset / static_cast<double>(whole.size());
    const double deviation = root_mean_square(whole, [&](int64_t row) { return x[row] - mean; });
    scales.columns.push_back({names[i], mean, deviation, change_in(x, 1)});
  }
  const int64_t longest = std::ranges::max(std::span(series.reach).first(rows));
  scales.forecast = change_in(series.columns[0], std::min(horizon, longest - 1));
  return scales;
}

void note_scales(Module& model, std::string_view question, const ScalesBySeries& scales) {
  const bool is_single = scales.size() == 1 && scales.contains("");
  auto noted = is_single ? nlohmann::json(scales.at("")) : nlohmann::json({{"series", scales}});
  noted["question"] = question;
  model.properties[kScalesProperty] = noted.dump();
}

ScalesBySeries noted_scales(const Model& model, std::string_view question) try {
  const std::optional<std::string> text = model.property(kScalesProperty);
  if (!text) return {};
  const nlohmann::json noted = nlohmann::json::parse(*text);
  if (noted.at("question") != std::string(question)) return {};
  if (noted.contains("series")) return noted.at("series").get<ScalesBySeries>();
  return {{"", noted.get<Scales>()}};
} catch (const nlohmann::json::exception& flaw) {
  throw Error("the property '{}' of {} is damaged: {}", kScalesProperty, model.path, flaw.what());
}

}  // namespace lmc
