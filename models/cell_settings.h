#pragma once

#include <cstdint>
#include <optional>

namespace lmc::models {

/// What a layer and its cell may be told besides their shapes.
struct CellSettings {
  /// Weights start uniform within this bound, by default 1 / sqrt(units).
  std::optional<double> init;
  double weight_dropout = 0;  ///< of "weight_hh", in training
  int64_t projection = 0;     ///< a projected cell's output width; 0 for half of the layer's
  double zoneout = 0.1;       ///< how often a zoneout cell's unit keeps its state
  int64_t heads = 1;          ///< of a cell that has them
};

}  // namespace lmc::models
