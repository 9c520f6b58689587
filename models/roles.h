// What a tensor is to training. docs/training.md lists the roles.
#pragma once

#include <map>
#include <string>
#include <string_view>

#include "compiler/builder/builder.h"

namespace lmc::models {

enum class Role {
  kNone,
  kLearningRate,    ///< the input that follows the schedule
  kLossSum,         ///< the state that sums an epoch's losses
  kFiniteSteps,     ///< the state that counts an epoch's batches, while that sum is finite
  kEpochState,      ///< any other state that each epoch starts afresh
  kAverage,         ///< a state that starts afresh when averaging does
  kOptimizerState,  ///< any other state that must stay finite
  kConstant,        ///< a parameter that is never trained
};

/// Of "learning-rate" and the like. Throws Error with the choices.
Role parse_role(std::string_view word);

bool lasts_one_epoch(Role role);
bool belongs_to_optimizer(Role role);

/// Gives the tensor of that name a role, in place of the one that its name implies.
void declare_role(Builder& model, std::string_view tensor, Role role);

/// The roles of a model's tensors: as declared, or else as their names imply.
class Roles {
 public:
  /// The property in which a model, and its plans, keep a declaration.
  static std::string property_of(std::string_view tensor);

  /// Nothing is declared.
  Roles() = default;
  /// Throws Error for an unknown role, or for two tensors in a role that only one can have.
  explicit Roles(const std::map<std::string, std::string>& properties);

  Role of(std::string_view tensor) const;
  bool is_declared(std::string_view tensor) const { return declared_.contains(tensor); }
  /// For a role that only one tensor can have, whether or not the model has that tensor. Empty if
  /// none is declared, and the usual name has been given another role.
  std::string name_of(Role role) const;

  /// Throws Error if the model lacks a tensor that is declared, or has it as the wrong kind.
  void check(const Module& model) const;

 private:
  std::map<std::string, Role, std::less<>> declared_;
};

}  // namespace lmc::models
