#include "tools/compiling/plan/compile_model.h"

#include <algorithm>
#include <set>

#include "compiler/analysis/dataflow.h"
#include "compiler/formats/model_file.h"
#include "compiler/ops/ops.h"
#include "runtime/core/safetensors.h"
#include "support/error.h"
#include "support/files.h"
#include "tools/common/console.h"
#include "tools/common/device_memory.h"
#include "tools/common/present_gpu.h"
#include "tools/compiling/model/imported_model.h"
#include "tools/compiling/model/model_kind.h"
#include "tools/compiling/model/unused_options.h"
#include "tools/compiling/model/value_dimensions.h"

namespace lmc {
namespace {

using runtime::StoredTensor;

/// Binds each dimension that is still open and is a whole axis of this parameter.
void bind_from_shape(const Module& module, const Shape& shape, const Extents& stored,
                     Bindings& bound) {
  if (shape.size() != stored.size()) return;
  for (const auto& [name, usual] : module.dimensions) {
    const auto axis = std::ranges::find(shape, Dim::symbol(name));
    if (axis != shape.end()) bound.emplace(name, stored[axis - shape.begin()]);
  }
}

void check_weights(const Model& model, const std::vector<StoredTensor>& stored) {
  const auto mismatch = [&model](const std::string& reason) {
    return Error("{} does not fit {}: {}", model.weights, model.path, reason);
  };
  std::vector<std::string> parameters;
  for (const Global& global : model.module->globals) {
    if (global.kind != Global::Kind::kParameter) continue;
    parameters.push_back(global.name);
    const StoredTensor* tensor = find_tensor(stored, global.name);
    if (tensor == nullptr) throw mismatch(strf("it has no tensor '{}'", global.name));
    Extents wanted;
    for (const Dim& dim : global.type.shape)
      wanted.push_back(dim.evaluate(model.module->dimensions));
    if (tensor->shape == wanted) continue;
    std::string reason = strf("its '{}' has shape [{}], but the model's has [{}]", global.name,
                              join(tensor->shape, ","), join(wanted, ","));
    if (model.vocabulary && std::ranges::count(global.type.shape, Dim::symbol("vocab")) > 0) {
      reason += strf(" ({} has {} tokens)", model.vocabulary_origin, model.vocabulary->size());
    }
    throw mismatch(reason);
  }
  for (const StoredTensor& tensor : stored) {
    if (std::ranges::count(parameters, tensor.name) == 0) {
      throw mismatch(strf("the model has no parameter '{}'", tensor.name));
    }
  }
}

Target choose_target(const std::string& flag, int ordinal) {
  if (!flag.empty() && flag != "cuda") return Target::parse(flag);
  lmc_gpu_info gpu{};
  const std::unique_ptr<lmc_status, DestroyHandle> absent(lmc_gpu_query(ordinal, &gpu));
  if (!absent) return describe_gpu(ordinal, gpu);
  const std::string_view reason = lmc_status_message(absent.get());
  if (flag == "cuda") {
    throw Error(
        "--target cuda needs a GPU in this machine; to compile for one elsewhere, name it, as in "
        "--target cuda:sm_90\n{}",
        reason);
  }
  print_note(
      strf("no usable GPU, so the target is the CPU ({})", reason.substr(0, reason.find('\n'))));
  return Target::host_cpu();
}

/// No precision narrows an f64, so such a model runs in f64.
bool is_all_f64(const Module& module) {
  std::set<DType> types;
  for (const Global& global : module.globals) types.insert(global.type.dtype);
  for (const Function& function : module.functions) {
    for (const Value value : all_values(function.body)) types.insert(value.dtype());
  }
  std::erase_if(types, [](DType dtype) { return !is_float(dtype); });
  return types == std::set{DType::kF64};
}

}  // namespace

void bind_dimensions(Model& model, const CompileFlags& flags, std::string_view weights) {
  Module& module = *model.module;
  Bindings bound = flags.dimensions;
  for (const auto& [name, extent] : bound) {
    if (module.dimensions.contains(name)) continue;
    std::vector<std::string> known;
    for (const auto& dimension : module.dimensions) known.push_back(dimension.first);
    throw Error("--dim {}={}: {} has no dimension '{}'; it has {}", name, extent, model.path, name,
                known.empty() ? "none" : join(known, ", "));
  }
  if (model.vocabulary && module.dimensions.contains("vocab")) {
    bound.emplace("vocab", model.vocabulary->size());
  }
  std::vector<StoredTensor> stored;
  if (!model.weights.empty()) stored = model.parse_weights(weights);
  for (const Global& global : module.globals) {
    if (const StoredTensor* tensor = find_tensor(stored, global.name)) {
      bind_from_shape(module, global.type.shape, tensor->shape, bound);
    }
  }
  for (const auto& [name, extent] : bound) module.dimensions[name] = extent;
  for (const auto& [name, extent] : derived_dimensions(module, {})) {
    if (bound.contains(name) && bound.at(name) != extent) {
      throw Error("the other dimensions of {} make {}={}, so it cannot be {}", model.path, name,
                  extent, bound.at(name));
    }
    module.dimensions[name] = extent;
  }
  ModelKind::of(model).adjust_dimensions(model, flags, bound);
  if (!model.weights.empty()) check_weights(model, stored);
  extend_dimension_function_to_training(module);
}

void settle_dimensions(Model& model, const CompileFlags& flags) {
  if (model.plan) {
    check_flags_against_plan(model, flags);
  } else {
    bind_dimensions(model, flags, model.weights.empty() ? "" : read_file(model.weights));
  }
  model.check_vocabulary_size();
}

CompileOptions choose_options(const CompileFlags& flags, const Module& module) {
  if (is_all_f64(module) && flags.precision != Precision::kF64) {
    refuse_unused(flags, {"--precision"}, "all of the model's floats are f64, which none narrows");
  }
  const Target target = choose_target(flags.target, flags.gpu);
  // Asking about a GPU starts its driver, which naming one is meant to avoid.
  const bool is_here = !flags.target.starts_with("cuda:");
  return {.target = target,
          .precision = is_all_f64(module)
                           ? Precision::kF64
                           : flags.precision.value_or(usual_precision(module, target)),
          .scan = flags.scan.value_or(ScanStrategy::kAuto),
          .memory_budget = flags.memory_budget || !is_here ? flags.memory_budget
                                                           : usual_memory_budget(target, flags.gpu),
          .takes_strided_views = false,
          .shard = flags.shard};
}

bool targets_gpu(const CompileFlags& flags) {
  if (!flags.target.empty()) return flags.target.starts_with("cuda");
  lmc_gpu_info gpu{};
  return std::unique_ptr<lmc_status, DestroyHandle>(lmc_gpu_query(flags.gpu, &gpu)) == nullptr;
}

void keep_entry_points(Module& module, const std::vector<std::string>& names) {
  std::erase_if(module.functions, [&](const Function& function) {
    const auto needs_it = [&function](const std::string& name) {
      return name == function.name || checks_inputs_of(function, name);
    };
    return std::ranges::none_of(names, needs_it);
  });
  std::set<std::string> used;
  for (const Function& function : module.functions) {
    for (const Node& node : function.body.nodes) {
      if (node.is(kLoad) || node.is(kStore)) used.insert(node.text("global"));
    }
  }
  std::erase_if(module.globals, [&](const Global& global) {
    return global.kind == Global::Kind::kState && !used.contains(global.name);
  });
}

Compilation compile_model(Module module, const CompileOptions& options, Attachments attachments) {
  module.properties[kTargetProperty] = to_string(options.target);
  module.properties[kScanProperty] = to_string(options.scan);
  return compile(std::move(module), options, attachments);
}

void check_flags_against_plan(const Model& model, const CompileFlags& flags) {
  const auto require = [&model](std::string_view option, const std::string& wanted,
                                const std::string& compiled) {
    if (wanted == compiled) return;
    throw Error(
        "{0} was compiled with {1} {2}, not {1} {3}\n"
        "  to fix: leave the option out, or give the model file instead of the plan",
        model.path, option, compiled, wanted);
  };
  refuse_unused(flags, {"--rank"}, "each rank compiles a plan of its own, from the model file");
  const lmc_plan* plan = model.plan.get();
  if (const std::string device = lmc_plan_device(plan);
      !flags.target.empty() && flags.target != device) {
    const std::string compiled = model.property(kTargetProperty).value_or(device);
    // A target that gives no number of multiprocessors agrees with any.
    const bool is_named = flags.target != "cuda";
    const std::string wanted = is_named ? to_string(Target::parse(flags.target)) : flags.target;
    if (flags.target != compiled && !compiled.starts_with(flags.target + ':'))
      require("--target", wanted, compiled);
  }
  if (flags.precision)
    require("--precision", to_string(*flags.precision), lmc_plan_precision(plan));
  if (const auto scan = model.property(kScanProperty); scan && flags.scan) {
    require("--scan", to_string(*flags.scan), *scan);
  }
  if (flags.memory_budget && lmc_plan_arena_bytes(plan) > *flags.memory_budget) {
    throw Error(
        "{} needs {} of memory, but the budget is {}\n"
        "  to fix: compile it with --memory-budget, or give the model file instead of the plan",
        model.path, byte_count(lmc_plan_arena_bytes(plan)), byte_count(*flags.memory_budget));
  }
  for (const auto& [name, extent] : flags.dimensions) {
    require("--dim", strf("{}={}", name, extent), strf("{}={}", name, model.dimension(name)));
  }
}

Module model_of_plan(const lmc_plan& plan, std::string_view origin) {
  size_t size = 0;
  const auto* bytes = static_cast<const char*>(lmc_plan_model(&plan, &size));
  if (bytes == nullptr)
    throw Error("{} does not carry its model, which this command needs", origin);
  Module module = read_model({bytes, size}, origin);
  module.properties.erase(kTargetProperty);
  module.properties.erase(kScanProperty);
  for (auto& [name, extent] : module.dimensions) extent = lmc_plan_dimension(&plan, name.c_str());
  return module;
}

}  // namespace lmc
