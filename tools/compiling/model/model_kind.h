// What one kind of model adds to the rules for opening and compiling any graph.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "tools/compiling/model/model.h"

namespace lmc {

/// This class itself is the kind of a plain graph, and adds nothing.
class ModelKind {
 public:
  /// By the model's property `task`.
  static const ModelKind& of(const Model& model);

  virtual ~ModelKind() = default;

  /// Throws UsageError for an option that no command could apply to such a model.
  virtual void refuse_options(const CompileFlags& /*flags*/) const {}

  /// Checks the `chosen` dimensions, and fits the defaults of the others to the flags.
  virtual void adjust_dimensions(Model& /*model*/, const CompileFlags& /*flags*/,
                                 const Bindings& /*chosen*/) const {}
  /// Those that only inference uses, so that a plan may differ in them from the run that it
  /// resumes.
  virtual std::vector<std::string> inference_dimensions() const { return {}; }

  /// Whether only training runs this entry point, though it changes no parameter.
  virtual bool serves_training(std::string_view /*entry*/) const { return false; }
  /// Throws Error unless the model has what a plan to deploy must carry besides weights.
  virtual void require_deployable(const Model& /*model*/) const {}

  /// Makes `forward` for a model that lacks it, if the kind knows how.
  virtual void supply_forward(Module& /*module*/) const {}
  /// Adds the entry points by which several ranks divide work that has no batch.
  virtual void prepare_for_ranks(Module& /*module*/) const {}
};

}  // namespace lmc
