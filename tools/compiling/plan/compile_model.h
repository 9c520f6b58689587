#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "compiler/driver/compile.h"
#include "tools/compiling/model/model.h"

namespace lmc {

// The properties in which a plan keeps its --target and --scan.
inline constexpr const char* kTargetProperty = "plan.target";
inline constexpr const char* kScanProperty = "plan.scan";

/// Binds every dimension of a model that is not yet a plan: from --dim, else from its vocabulary
/// or its weights, else the default stays. `weights` is the content of the model's weights file,
/// if it has one. Throws Error if they do not fit the model.
void bind_dimensions(Model& model, const CompileFlags& flags, std::string_view weights);

/// Binds the model's dimensions, or checks a plan's, once its vocabulary is known.
void settle_dimensions(Model& model, const CompileFlags& flags);

/// The options that the flags ask for. With no --target that is the GPU if there is one, else the
/// CPU with a note that says why.
CompileOptions choose_options(const CompileFlags& flags, const Module& module);

/// Whether those options will be for a GPU.
bool targets_gpu(const CompileFlags& flags);

/// Drops the other entry points, and the state that only they use. The functions that check these
/// ones' inputs stay.
void keep_entry_points(Module& module, const std::vector<std::string>& names);

/// `compile`, which also notes in the plan what check_flags_against_plan needs.
Compilation compile_model(Module module, const CompileOptions& options,
                          Attachments attachments = {});

/// Throws Error if a flag asks for something other than what the model's plan was compiled for.
void check_flags_against_plan(const Model& model, const CompileFlags& flags);

/// The model that a plan was compiled from, with the plan's dimensions.
Module model_of_plan(const lmc_plan& plan, std::string_view origin);

}  // namespace lmc
