#include "models/roles.h"

#include <algorithm>
#include <iterator>
#include <vector>

#include "support/error.h"

namespace lmc::models {
namespace {

constexpr std::string_view kPropertyPrefix = "training_role.";

struct Definition {
  Role role;
  std::string_view word;
  std::string_view kind;  ///< of tensor; empty for any
  /// The name that implies it. One that ends in a dot is the start of any number of names.
  std::string_view usual_name;

  bool is_for_many() const { return usual_name.empty() || usual_name.ends_with('.'); }
};

// The first that fits a name counts.
constexpr Definition kDefinitions[] = {
    {Role::kLearningRate, "learning-rate", "input", "learning_rate"},
    {Role::kLossSum, "loss-sum", "state", "train.loss_sum"},
    {Role::kFiniteSteps, "finite-steps", "state", "train.finite_steps"},
    {Role::kEpochState, "epoch-state", "state", "train."},
    {Role::kAverage, "average", "state", "optimizer.average."},
    {Role::kOptimizerState, "optimizer-state", "state", "optimizer."},
    {Role::kConstant, "constant", "parameter", "constant."},
    {Role::kNone, "none", "", ""},
};

const Definition& definition_of(Role role) {
  return *std::ranges::find(kDefinitions, role, &Definition::role);
}

/// "parameter", "state" or "input". Empty if it is none of those.
std::string kind_of(const std::string& tensor, const Module& model) {
  const auto global = std::ranges::find(model.globals, tensor, &Global::name);
  if (global != model.globals.end()) return to_string(global->kind);
  const auto takes_it = [&tensor](const Function& function) {
    return std::ranges::count(function.body.arguments(), tensor, &Value::name) > 0;
  };
  return std::ranges::any_of(model.functions, takes_it) ? "input" : "";
}

}  // namespace

Role parse_role(std::string_view word) {
  std::vector<std::string_view> choices;
  for (const Definition& definition : kDefinitions) {
    if (definition.word == word) return definition.role;
    choices.push_back(definition.word);
  }
  throw Error("unknown role '{}': choose from {}", word, join(choices, ", "));
}

bool lasts_one_epoch(Role role) {
  return role == Role::kLossSum || role == Role::kFiniteSteps || role == Role::kEpochState;
}

bool belongs_to_optimizer(Role role) {
  return role == Role::kAverage || role == Role::kOptimizerState;
}

void declare_role(Builder& model, std::string_view tensor, Role role) {
  model.property(Roles::property_of(tensor), std::string(definition_of(role).word));
}

std::string Roles::property_of(std::string_view tensor) {
  return strf("{}{}", kPropertyPrefix, tensor);
}

Roles::Roles(const std::map<std::string, std::string>& properties) {
  for (const auto& [key, word] : properties) {
    if (!key.starts_with(kPropertyPrefix)) continue;
    const std::string tensor = key.substr(kPropertyPrefix.size());
    const Role role = parse_role(word);
    if (!definition_of(role).is_for_many() && is_declared(name_of(role))) {
      throw Error("'{}' and '{}' both have the role {}", name_of(role), tensor, word);
    }
    declared_[tensor] = role;
  }
}

Role Roles::of(std::string_view tensor) const {
  if (const auto found = declared_.find(tensor); found != declared_.end()) return found->second;
  const auto fits = [&](const Definition& each) {
    return each.is_for_many() ? tensor.starts_with(each.usual_name) : tensor == name_of(each.role);
  };
  return std::ranges::find_if(kDefinitions, fits)->role;
}

std::string Roles::name_of(Role role) const {
  for (const auto& [tensor, declared] : declared_) {
    if (declared == role) return tensor;
  }
  const std::string_view usual = definition_of(role).usual_name;
  return is_declared(usual) ? "" : std::string(usual);
}

void Roles::check(const Module& model) const {
  for (const auto& [tensor, role] : declared_) {
    const Definition& definition = definition_of(role);
    const std::string kind = kind_of(tensor, model);
    if (definition.kind.empty() ? !kind.empty() : kind == definition.kind) continue;
    throw Error("'{}' has the role {}, but the model has no {} of that name", tensor,
                definition.word, definition.kind.empty() ? "tensor" : definition.kind);
  }
}

}  // namespace lmc::models
