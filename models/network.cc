#include "models/network.h"

#include "compiler/builder/layers.h"

namespace lmc::models {

CellSettings cell_settings(const Recipe& recipe) {
  return {.init = recipe.scaled_init ? std::nullopt : std::optional(recipe.init),
          .weight_dropout = recipe.weight_dropout,
          .projection = recipe.projection,
          .zoneout = recipe.zoneout,
          .heads = recipe.heads};
}

Value sequence_dropout(EntryPoint& entry, const Recipe& recipe, Value x,
                       std::optional<double> rate) {
  const auto drop = recipe.locked_dropout ? locked_dropout : dropout;
  return drop(entry, x, rate.value_or(recipe.dropout));
}

}  // namespace lmc::models
