// What the stock networks take alike from a recipe.
#pragma once

#include <optional>

#include "compiler/builder/builder.h"
#include "models/cell_settings.h"
#include "models/recipe.h"

namespace lmc::models {

CellSettings cell_settings(const Recipe& recipe);

/// The recipe's kind of dropout on x [steps, batch, width], at its usual rate unless one is given.
Value sequence_dropout(EntryPoint& entry, const Recipe& recipe, Value x,
                       std::optional<double> rate = {});

}  // namespace lmc::models
