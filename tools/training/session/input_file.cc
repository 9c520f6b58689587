#include "tools/training/session/input_file.h"

#include <algorithm>
#include <optional>
#include <set>

#include "runtime/core/dtype.h"
#include "support/error.h"
#include "support/files.h"
#include "tools/common/console.h"
#include "tools/compiling/model/value_dimensions.h"
#include "tools/compiling/plan/compile_model.h"
#include "tools/training/session/dimension_solver.h"
#include "tools/training/session/padding.h"

namespace lmc {
namespace {

using runtime::StoredTensor;
using Sample = DimensionSolver::Sample;

std::vector<Sample> weight_samples(const Model& model) {
  if (model.weights.empty()) return {};
  const std::string content = read_file(model.weights);
  const auto weights = model.parse_weights(content);
  std::vector<Sample> samples;
  for (const Global& global : model.module->globals) {
    if (const StoredTensor* tensor = find_tensor(weights, global.name)) {
      samples.push_back({strf("the weight '{}'", global.name), global.type.shape, tensor->shape});
    }
  }
  return samples;
}

/// Binds what the options, the weights and the inputs' shapes decide, whether or not all then fit.
DimensionSolver solve_dimensions(const Model& model, const Module& module, const RunFlags& flags,
                                 const std::vector<Sample>& inputs,
                                 const std::set<std::string>& padded) {
  DimensionSolver solver;
  if (model.plan) {
    for (const auto& [name, extent] : module.dimensions) {
      if (!padded.contains(name)) solver.bind(name, extent, strf("in the plan {}", model.path));
    }
    solver.solve(inputs);
    for (const auto& [name, extent] : solver.bindings()) {
      if (extent <= module.dimensions.at(name)) continue;
      throw Error("{}, but the plan {} takes at most {}",
                  solver.explain({Dim::symbol(name)}).front(), model.path,
                  module.dimensions.at(name));
    }
    return solver;
  }
  for (const auto& [name, extent] : flags.dimensions) solver.bind(name, extent, "from --dim");
  if (model.vocabulary && module.dimensions.contains("vocab")) {
    solver.bind("vocab", model.vocabulary->size(), "from " + model.vocabulary_origin);
  }
  std::vector<Sample> samples = weight_samples(model);
  samples.insert(samples.end(), inputs.begin(), inputs.end());
  solver.solve(samples);
  return solver;
}

}  // namespace

InputFile::InputFile(std::string path, Signature signature)
    : path_(std::move(path)),
      signature_(std::move(signature)),
      content_(read_file(path_)),
      tensors_(runtime::read_safetensors(content_, path_)) {
  check_names();
  for (const Signature::Input& input : signature_.inputs) check_elements(input);
}

Bindings InputFile::settle(Model& model, RunFlags flags) const {
  std::vector<Sample> samples;
  for (const Signature::Input& input : signature_.inputs) {
    samples.push_back({strf("the input '{}'", input.name), input.type.shape, stored(input).shape});
  }
  std::optional<Module> of_plan;
  if (model.plan) of_plan = model_of_plan(*model.plan, model.path.string());
  const Module& module = of_plan ? *of_plan : *model.module;
  DimensionSolver solver =
      solve_dimensions(model, module, flags, samples, padded_dimensions(model, signature_.entry));
  Bindings computed = dimensions_from_values(module, signature_.entry, solver.bindings(), tensors_);
  computed.merge(derived_dimensions(module, solver.bindings()));
  for (const auto& [name, extent] : computed) {
    solver.bind(name, extent, "from the values of the inputs");
    if (solver.bindings().at(name) == extent) continue;
    throw Error("the values in {} make {}={}, against {}", path_, name, extent,
                solver.explain({Dim::symbol(name)}).front());
  }
  solver.solve(samples);
  for (const auto& [name, extent] : module.dimensions) solver.bind(name, extent, "by default");
  if (model.module) flags.dimensions = solver.bindings();
  settle_dimensions(model, flags);

  for (const Signature::Input& input : signature_.inputs) {
    Extents wanted;
    for (const Dim& dim : input.type.shape) wanted.push_back(dim.evaluate(solver.bindings()));
    if (stored(input).shape == wanted) continue;
    const std::vector<std::string> reasons = solver.explain(input.type.shape);
    throw mismatch(input, reasons.empty() ? "" : ", with " + join(reasons, " and "));
  }
  return solver.bindings();
}

void InputFile::write_to(Session& session) const {
  for (const StoredTensor& tensor : tensors_) {
    const lmc_tensor_info& info = session.tensor(tensor.name.c_str());
    const lmc_dtype dtype = info.dtype;
    if (runtime::is_float(dtype) && dtype != tensor.dtype &&
        runtime::size_of(dtype) <= runtime::size_of(tensor.dtype)) {
      print_note(strf("rounding '{}' from {} to {}", tensor.name, runtime::name_of(tensor.dtype),
                      runtime::name_of(dtype)));
    }
    std::string padded;
    session.write(resized(tensor, {info.shape, info.shape + info.rank}, padded));
  }
}

Elements InputFile::elements(const std::string& name, const Type& type) const try {
  std::string padded;
  const StoredTensor tensor = resized(*find_tensor(tensors_, name), type.extents(), padded);
  const auto dtype = static_cast<lmc_dtype>(type.dtype);
  Elements elements(type.elements().extent());
  std::string rounded(elements.size() * runtime::size_of(dtype), '\0');
  runtime::convert(tensor.data.data(), tensor.dtype, rounded.data(), dtype, std::ssize(elements));
  runtime::convert(rounded.data(), dtype, elements.data(), LMC_F64, std::ssize(elements));
  return elements;
} catch (const Error& flaw) {
  throw Error("'{}' in {}: {}", name, path_, flaw.what());
}

void InputFile::check_names() const {
  std::vector<std::string> wanted;
  std::vector<std::string> flaws;
  for (const auto& [name, type] : signature_.inputs) {
    wanted.push_back(strf("{}: {}", name, type));
    if (find_tensor(tensors_, name) == nullptr) flaws.push_back(strf("lacks '{}'", name));
  }
  for (const StoredTensor& tensor : tensors_) {
    if (std::ranges::count(signature_.inputs, tensor.name, &Signature::Input::name) == 0) {
      flaws.push_back(strf("has a surplus '{}'", tensor.name));
    }
  }
  if (flaws.empty()) return;
  throw Error("{} {}\n  @{} takes {}", path_, join(flaws, " and "), signature_.entry,
              wanted.empty() ? "no input" : join(wanted, ", "));
}

void InputFile::check_elements(const Signature::Input& input) const {
  const StoredTensor& tensor = stored(input);
  const bool is_bool = tensor.dtype == LMC_BOOL;
  if (runtime::is_float(tensor.dtype) != input.type.is_float() ||
      is_bool != (input.type.dtype == DType::kBool)) {
    throw mismatch(input, "; floats, integers and bools do not convert to one another");
  }
  if (is_bool && std::ranges::any_of(tensor.data, [](unsigned char byte) { return byte > 1; })) {
    throw Error("'{}' in {} holds a bool that is neither 0 nor 1", input.name, path_);
  }
}

const StoredTensor& InputFile::stored(const Signature::Input& input) const {
  return *find_tensor(tensors_, input.name);
}

Error InputFile::mismatch(const Signature::Input& input, const std::string& detail) const {
  const StoredTensor& tensor = stored(input);
  return Error("'{}' in {} is {}, but @{} takes {}{}", input.name, path_,
               runtime::type_text(tensor.dtype, tensor.shape), signature_.entry, input.type,
               detail);
}

}  // namespace lmc
