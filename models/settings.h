#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "compiler/ir/module.h"
#include "models/recipe.h"

namespace lmc::models {

/// Each KEY=VALUE of `--set`.
using Settings = std::map<std::string, std::string>;

/// Of two values for one key the later wins, so that a script's own can be overridden.
Settings parse_settings(const std::vector<std::string>& pairs);

/// The recipe with the settings applied. Throws Error, with the choices, for an unknown key or a
/// value out of range.
Recipe with_settings(Recipe recipe, const Settings& settings);

/// Throws Error if one of these keys has no effect on the recipe, as `momentum` has none on Adam.
void require_effect(const Recipe& recipe, const Settings& settings);

/// Whether the key changes only a property that lmrun reads, and no graph.
bool is_schedule_key(std::string_view key);

/// Whether the key only says how a file is read, so that a trained model can take it.
bool is_reading_key(std::string_view key);

/// A model remembers its settings, as the properties set.KEY.
void note_settings(Module& model, const Settings& settings);
Settings noted_settings(const Module& model);

/// One line for each key, under headings.
std::string describe_settings();

}  // namespace lmc::models
