#include "models/own_graph.h"

#include <algorithm>
#include <list>
#include <map>
#include <string>
#include <string_view>
#include <utility>

#include "compiler/builder/layers.h"
#include "compiler/ir/rewrite.h"
#include "compiler/ops/checks.h"
#include "models/logits.h"
#include "models/training.h"
#include "support/error.h"

namespace lmc::models {
namespace {

/// Names the entry point that `train_step` was made from, so that it can be made again.
constexpr const char* kSourceProperty = "trains";
constexpr const char* kPossibleBuffersProperty = "possible_buffers";

const Function* find_entry(const Module& graph, std::string_view name) {
  const auto found = std::ranges::find(graph.functions, name, &Function::name);
  return found == graph.functions.end() ? nullptr : &*found;
}

Value loss_of(const Function& function) {
  const auto name = std::ranges::find(function.output_names, "loss");
  if (name == function.output_names.end()) return {};
  const Value loss = function.body.yields[name - function.output_names.begin()];
  return loss.rank() == 0 && loss.type().is_float() ? loss : Value();
}

const Function& find_source(const Module& graph) {
  for (const Function& function : graph.functions) {
    if (loss_of(function) && function.name != "validate") return function;
  }
  throw Error(
      "to be trained, a graph needs an entry point with a float scalar output named 'loss'\n"
      "  to fix: record one, or for an ONNX model give `lmc import` the option --loss");
}

/// Records what the function does into the entry point, and returns what became of its values.
ValueMap copy_into(EntryPoint& entry, const Function& function, bool with_stores) {
  ValueMap map;
  for (Value input : function.body.arguments()) {
    map[input] = entry.input(input.name(), input.type());
  }
  for (const Node& node : function.body.nodes) {
    if (node.is(kLoad)) {
      map[node.result()] = entry.global(node.text("global"));
    } else if (!node.is(kStore)) {
      clone(node, map);
    } else if (with_stores) {
      entry.update(entry.global(node.text("global")), lookup(map, node.operand(0)));
    }
  }
  return map;
}

/// The same, and returns its loss.
Value repeat(EntryPoint& entry, const Function& function, bool with_stores) {
  if (!loss_of(function)) throw Error("@{} needs a float scalar output 'loss'", function.name);
  return lookup(copy_into(entry, function, with_stores), loss_of(function));
}

Value mean_loss(EntryPoint& entry, Loss loss, Value guess, const std::string& name) {
  Value losses;
  if (loss == Loss::kMeanSquare) {
    const Value error = widened(guess) - widened(entry.input("target", guess.type()));
    losses = error * error;
  } else {
    const Value logits = widened(logits_of(guess, name));
    const Value ids = entry.input("target", {DType::kI64, without_last(logits.shape())});
    losses = softmax_cross_entropy(logits, ids);
  }
  return sum(losses) / extent_of(losses.type().elements(), losses.dtype());
}

void add_validation(Builder& model, const Function& source) {
  model.entry_point("validate", [&](EntryPoint& entry) {
    entry.output("loss", repeat(entry, source, /*with_stores=*/false));
  });
}

void require_word_on_buffers(const Module& graph) {
  const auto names = graph.properties.find(kPossibleBuffersProperty);
  if (names == graph.properties.end() || noted_settings(graph).contains("freeze")) return;
  throw Error(
      "the model's file did not say whether these are parameters or fixed statistics: {0}\n"
      "  to fix: add --set freeze={0} to keep them as they are, or --set freeze= to train them",
      names->second);
}

Module with_new_step(Module graph, const Settings& settings, const Roles& roles) {
  std::erase_if(graph.functions, [](const Function& function) {
    return function.name == "train_step" || function.name == "apply_gradients" ||
           function.name == "swap_averages";
  });
  // The state of the earlier step's optimizer. What the user declared is the graph's own.
  std::erase_if(graph.globals, [&roles](const Global& global) {
    return belongs_to_optimizer(roles.of(global.name)) && !roles.is_declared(global.name);
  });
  const Recipe recipe = with_settings(with_settings({}, noted_settings(graph)), settings);
  require_effect(recipe, settings);
  note_settings(graph, settings);
  require_word_on_buffers(graph);
  const std::map<std::string, std::string> own_properties = graph.properties;

  const Function& source = find_source(graph);
  const bool has_validation = find_entry(graph, "validate") != nullptr;
  Builder model(std::move(graph));
  const auto objective = [&source](EntryPoint& entry) {
    const Value loss = repeat(entry, source, /*with_stores=*/true);
    return Objective{.minimized = loss, .loss = loss};
  };
  record_training(model, recipe, objective, roles);
  if (!has_validation) add_validation(model, source);
  model.property(kSourceProperty, source.name);
  for (const auto& [key, value] : own_properties) {
    if (!settings.contains(key)) model.property(key, value);
  }
  return model.finish();
}

bool takes_input(const Module& graph, const std::string& name) {
  return std::ranges::any_of(graph.functions, [&name](const Function& function) {
    return std::ranges::count(function.body.arguments(), name, &Value::name) > 0;
  });
}

/// These keys are properties, which lmrun reads as it goes.
void change_schedule(Module& graph, const Settings& settings, const Roles& roles) {
  const bool takes_rate = takes_input(graph, roles.name_of(Role::kLearningRate));
  Recipe recipe;
  if (graph.properties.contains("schedule")) recipe.schedule = graph.properties.at("schedule");
  recipe = with_settings(recipe, settings);
  for (const auto& [key, value] : settings) {
    if (!is_schedule_key(key)) {
      throw Error("{} cannot change a graph's own train_step: only the schedule's keys can", key);
    }
    if (key != "epochs" && key != "early_stop" && !takes_rate) {
      throw Error("{} has no effect: the graph's own train_step has no input 'learning_rate'", key);
    }
    graph.properties[key] = value;
  }
  require_effect(recipe, settings);
}

Module with_own_step(Module graph, const Settings& settings, const Roles& roles) {
  change_schedule(graph, settings, roles);
  const bool is_watched =
      std::ranges::count(graph.globals, roles.name_of(Role::kLossSum), &Global::name) > 0;
  const bool has_validation =
      find_entry(graph, "validate") != nullptr || graph.properties.contains("task");
  const auto step = std::ranges::find(graph.functions, "train_step", &Function::name);
  std::list<Function> replaced;
  if (!is_watched) replaced.splice(replaced.end(), graph.functions, step);

  Builder model(std::move(graph));
  if (!is_watched) {
    model.entry_point("train_step", [&](EntryPoint& entry) {
      report_training_loss(entry, repeat(entry, *step, /*with_stores=*/true), roles);
    });
  }
  if (!has_validation) add_validation(model, *step);
  return model.finish();
}

}  // namespace

Module add_loss(Module graph, Loss loss, const std::string& output) {
  const Function& forward = graph.function("forward");
  const auto name = std::ranges::find(forward.output_names, output);
  if (name == forward.output_names.end()) {
    throw Error("the model has no output '{}': it has {}", output,
                join(forward.output_names, ", "));
  }
  const Value guess = forward.body.yields[name - forward.output_names.begin()];
  if (!guess.type().is_float() || guess.rank() == 0) {
    throw Error("a loss needs floats with at least one axis, but '{}' is {}", output, guess.type());
  }
  Builder model(std::move(graph));
  model.entry_point("fit", [&](EntryPoint& entry) {
    const ValueMap map = copy_into(entry, forward, /*with_stores=*/true);
    entry.output("loss", mean_loss(entry, loss, lookup(map, guess), output));
  });
  return model.finish();
}

void note_possible_buffers(Module& graph, const std::vector<std::string>& names) {
  if (!names.empty()) graph.properties[kPossibleBuffersProperty] = join(names, ",");
}

Module make_trainable(Module graph, const Settings& settings) {
  const Roles roles(graph.properties);
  roles.check(graph);
  const bool was_made_here = graph.properties.contains(kSourceProperty);
  if (find_entry(graph, "train_step") == nullptr || (was_made_here && !settings.empty())) {
    return with_new_step(std::move(graph), settings, roles);
  }
  return with_own_step(std::move(graph), settings, roles);
}

}  // namespace lmc::models
