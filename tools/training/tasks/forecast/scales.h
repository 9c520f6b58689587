// What brings a forecaster's inputs and its target to about ±1.
#pragma once

#include <cstdint>
#include <map>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "tools/compiling/model/model.h"
#include "tools/training/tables/series.h"

namespace lmc {

inline constexpr const char* kScalesProperty = "scales";

struct ColumnScale {
  std::string name;
  double mean = 0;
  double deviation = 1;
  double change = 1;  ///< the root mean square, from one row to the next
};

struct Scales {
  std::vector<ColumnScale> columns;  ///< the target first
  double forecast = 1;               ///< the target's change over the horizon
};

using ScalesBySeries = std::map<std::string, Scales>;

/// By the first `rows` alone. No change is measured across a gap.
Scales measure_scales(const Series& series, std::span<const std::string> names, int64_t rows,
                      int64_t horizon);

/// `question` stands for the settings that they were measured for.
void note_scales(Module& model, std::string_view question, const ScalesBySeries& scales);
/// Empty unless they are for this question.
ScalesBySeries noted_scales(const Model& model, std::string_view question);

}  // namespace lmc
