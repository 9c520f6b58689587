#include "models/stock.h"

#include <algorithm>
#include <iterator>
#include <sstream>

#include "models/classifier.h"
#include "models/forecaster.h"
#include "models/language_model.h"
#include "support/error.h"

namespace lmc {
namespace {

using models::all_cells;
using models::Cell;
using models::Family;
using models::Recipe;
using models::Settings;

constexpr const char* kRecipeProperty = "recipe";

struct StockRecipe {
  std::string_view name;
  Family family;
  std::string_view summary;
  std::string_view settings;  ///< where it differs from a plain Recipe, in lines fit to print
};

constexpr StockRecipe kRecipes[] = {
    {"ptb-small", Family::kLanguageModel, "Penn Treebank, by Zaremba, Sutskever and Vinyals 2014",
     "hidden=200 layers=2 batch=20 steps=20 dropout=0 init=0.1 loss=sum\n"
     "optimizer=sgd lr=1 clip=5 decay=0.5 decay_after=4 epochs=13"},
    {"ptb-medium", Family::kLanguageModel, "the same, wider and with dropout",
     "hidden=650 layers=2 batch=20 steps=35 dropout=0.5 init=0.05 loss=sum\n"
     "optimizer=sgd lr=1 clip=5 decay=0.8 decay_after=6 epochs=39"},
    {"ptb-large", Family::kLanguageModel, "the same, wider still",
     "hidden=1500 layers=2 batch=20 steps=35 dropout=0.65 init=0.04 loss=sum\n"
     "optimizer=sgd lr=1 clip=10 decay=0.8695652173913044 decay_after=14 epochs=55"},
    {"awd-lstm", Family::kLanguageModel, "Penn Treebank, by Merity, Keskar and Socher 2017",
     "embedding=400 hidden=1150 layers=3 tied=true init=0.1 scaled_init=true\n"
     "batch=20 steps=70 steps_deviation=5 embedding_dropout=0.1 weight_dropout=0.5\n"
     "locked_dropout=true input_dropout=0.4 layer_dropout=0.25 dropout=0.4\n"
     "loss=mean output_penalty=2 change_penalty=1\n"
     "optimizer=asgd average_lag=5 lr=30 clip=0.25 weight_decay=1.2e-6 epochs=500"},
    {"wikitext2", Family::kLanguageModel, "a tied LSTM for WikiText-2",
     "hidden=650 layers=2 tied=true init=0.1 scaled_init=true batch=20 steps=35\n"
     "dropout=0.5 blank_lines=eos loss=mean\n"
     "optimizer=sgd lr=20 clip=0.25 schedule=plateau decay=0.25 epochs=40"},
    {"char-lstm", Family::kLanguageModel, "characters, for a megabyte or so of text",
     "unit=character embedding=128 hidden=512 layers=2 init=0.1 scaled_init=true\n"
     "batch=32 steps=100 dropout=0.4 input_dropout=0.1 loss=mean\n"
     "optimizer=adamw lr=0.002 weight_decay=0.1 clip=1 schedule=cosine epochs=30"},
    {"delta-lm", Family::kLanguageModel, "residual blocks of linear attention and a gated MLP",
     "cell=gated-delta blocks=true hidden=256 heads=4 layers=2 tied=true init=0.05\n"
     "scaled_init=true batch=16 steps=128 dropout=0.2 loss=mean\n"
     "optimizer=adamw lr=0.003 weight_decay=0.1 clip=1 schedule=cosine warmup=100 epochs=10"},
    {"forecaster", Family::kForecaster, "a column of a CSV file, from the rows before it",
     "hidden=64 layers=1 init=0.1 scaled_init=true batch=32 steps=32 horizon=1\n"
     "optimizer=adamw lr=0.003 weight_decay=0.1 clip=1 schedule=cosine epochs=20 early_stop=5"},
    {"classifier", Family::kClassifier, "a label for a text, which it reads in both directions",
     "embedding=128 hidden=128 layers=1 init=0.1 scaled_init=true batch=32 steps=64\n"
     "dropout=0.3 embedding_dropout=0.1\n"
     "optimizer=adam lr=0.003 clip=1 schedule=cosine epochs=10"},
};

const StockRecipe& find_recipe(std::string_view name) {
  const auto* found = std::ranges::find(kRecipes, name, &StockRecipe::name);
  if (found != std::end(kRecipes)) return *found;
  throw Error("unknown model '{}': choose from {}", name, join(stock_models(), ", "));
}

Recipe usual_recipe(const StockRecipe& stock) {
  std::istringstream words{std::string(stock.settings)};
  return with_settings(Recipe{.family = stock.family},
                       models::parse_settings({std::istream_iterator<std::string>(words), {}}));
}

Module record_family(const Recipe& recipe, const Cell& cell) {
  if (recipe.family == Family::kForecaster) return models::record_forecaster(recipe, cell);
  if (recipe.family == Family::kClassifier) return models::record_classifier(recipe, cell);
  return models::record_language_model(recipe, cell);
}

Module record(const StockRecipe& stock, const Settings& earlier, const Settings& settings) {
  const Recipe recipe = with_settings(with_settings(usual_recipe(stock), earlier), settings);
  require_effect(recipe, settings);
  Module model = record_family(recipe, *std::ranges::find(all_cells(), recipe.cell, &Cell::name));
  if (settings.contains("weight_dropout") &&
      std::ranges::count(model.globals, "rnn.weight_hh_l0", &Global::name) == 0)
    throw Error("weight_dropout is for a cell with recurrent weights, not {}", recipe.cell);
  model.properties[kRecipeProperty] = stock.name;
  models::note_settings(model, earlier);
  models::note_settings(model, settings);
  return model;
}

/// Gives `changed` what `now` has gained since it was `recorded`, unless that has changed too.
template <class Map>
void keep_gains(const Map& recorded, const Map& now, const Settings& settings, Map& changed) {
  for (const auto& [name, value] : now) {
    const bool is_untouched = recorded.contains(name)
                                  ? changed.contains(name) && changed.at(name) == recorded.at(name)
                                  : !changed.contains(name);
    if (is_untouched && !settings.contains(name)) changed[name] = value;
  }
}

}  // namespace

std::vector<std::string> stock_models() {
  std::vector<std::string> names;
  for (const StockRecipe& recipe : kRecipes) names.emplace_back(recipe.name);
  return names;
}

std::vector<std::string> stock_cells() {
  std::vector<std::string> names;
  for (const Cell& cell : all_cells()) names.emplace_back(cell.name);
  return names;
}

std::string describe_stock_models() {
  std::string text = "Recipes:\n";
  for (const StockRecipe& recipe : kRecipes) {
    text += strf("  {}: {}\n      {}\n", recipe.name, recipe.summary,
                 replace_all(std::string(recipe.settings), "\n", "\n      "));
  }
  return strf("{}\n{}Cells:\n  {}", text, models::describe_settings(), join(stock_cells(), "\n  "));
}

Module record_stock_model(std::string_view name, const Settings& settings) {
  return record(find_recipe(name), {}, settings);
}

Module record_stock_model(std::string_view name, const Settings& settings, const Cell& cell) {
  if (settings.contains("cell")) {
    throw Error("two cells were given: {}, and cell={}", cell.name, settings.at("cell"));
  }
  Recipe recipe = with_settings(usual_recipe(find_recipe(name)), settings);
  recipe.cell = cell.name;
  require_effect(recipe, settings);
  return record_family(recipe, cell);
}

bool is_stock_model(const Module& model) { return model.properties.contains(kRecipeProperty); }

Module change_stock_model(const Module& model, const Settings& settings) {
  const StockRecipe& stock = find_recipe(model.properties.at(kRecipeProperty));
  const Settings earlier = models::noted_settings(model);
  const Module recorded = record(stock, earlier, {});
  Module changed = record(stock, earlier, settings);
  keep_gains(recorded.dimensions, model.dimensions, settings, changed.dimensions);
  keep_gains(recorded.properties, model.properties, settings, changed.properties);
  return changed;
}

}  // namespace lmc
