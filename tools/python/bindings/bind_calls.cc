// Calls with no state, on memory that PyTorch owns.
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include <algorithm>

#include "compiler/driver/compile.h"
#include "compiler/formats/model_file.h"
#include "compiler/ir/axis_map.h"
#include "compiler/ir/bounds.h"
#include "compiler/ir/rewrite.h"
#include "support/error.h"
#include "tools/common/handles.h"
#include "tools/common/present_gpu.h"
#include "tools/python/bindings/bindings.h"

namespace lmc::python {
namespace {

using namespace nb::literals;
using Names = std::vector<std::string>;
using Pointers = std::vector<uintptr_t>;

Target target_of(std::optional<int> gpu) {
  if (!gpu) return Target::host_cpu();
  lmc_gpu_info info{};
  check(lmc_gpu_query(*gpu, &info));
  return describe_gpu(*gpu, info);
}

bool looks_up(Module& model) {
  bool found = false;
  for (Function& function : model.functions) {
    walk(function.body,
         [&](const Node& node) { found |= has_axis(node, AxisUse::Kind::kIndexed); });
  }
  return found;
}

struct Loaded {
  PlanHandle plan;
  FunctionHandle function;
};

/// Python may collect a call while a CUDA graph is captured, and unloading would spoil the capture.
/// So a GPU's plans wait here, under the GIL. They outlive the driver's own handlers at exit.
std::vector<Loaded>& collected() {
  static auto* const all = new std::vector<Loaded>;
  return *all;
}

class Call {
 public:
  Call(const Module& model, std::optional<int> gpu, const std::string& precision,
       const Bindings& bounds, const Names& later_inputs, const Names& later_outputs, int threads)
      : is_on_gpu_(gpu) {
    const std::string recorded = write_model(model);
    const nb::gil_scoped_release released;
    Module copy = read_model(recorded, "the model");
    has_indices = looks_up(copy);
    CompileOptions options{.target = target_of(gpu),
                           .precision = parse_precision(precision),
                           .is_stateless = true,
                           .later = {later_inputs.begin(), later_inputs.end()},
                           .bounds = bounds};
    options.later.insert(later_outputs.begin(), later_outputs.end());
    Compilation compilation = compile(std::move(copy), options);
    explanation = std::move(compilation.explanation);
    const auto place = std::ranges::find(later_outputs, compilation.heir);
    if (place != later_outputs.end()) heir = place - later_outputs.begin();
    loaded_.plan = load_plan(compilation.plan, "the compiled step");
    loaded_.function = create_function(*loaded_.plan, threads, gpu.value_or(0));
  }
  Call(const Call&) = delete;
  Call& operator=(const Call&) = delete;

  ~Call() {
    if (is_on_gpu_) collected().push_back(std::move(loaded_));
  }

  std::tuple<int64_t, int64_t, int64_t> sizes(const Extents& dims) const {
    lmc_call_sizes sizes{};
    lmc::check(lmc_function_sizes(loaded_.function.get(), dims.data(), dims.size(), &sizes));
    return {sizes.saved_bytes, sizes.forward_workspace_bytes, sizes.backward_workspace_bytes};
  }

  template <auto kRun>
  void run(const Pointers& pointers, const Extents& dims, uintptr_t saved, uintptr_t workspace,
           uintptr_t stream) const {
    std::vector<const void*> tensors;
    tensors.reserve(pointers.size());
    for (const uintptr_t pointer : pointers) tensors.push_back(reinterpret_cast<void*>(pointer));
    const lmc_call call{.size = sizeof call,
                        .dimensions = dims.data(),
                        .dimension_count = dims.size(),
                        .tensors = tensors.data(),
                        .tensor_count = tensors.size(),
                        .saved = reinterpret_cast<void*>(saved),
                        .workspace = reinterpret_cast<void*>(workspace),
                        .stream = reinterpret_cast<void*>(stream)};
    lmc::check(kRun(loaded_.function.get(), &call));
  }

  void check(bool waits) const {
    lmc::check(lmc_function_check(loaded_.function.get(), waits ? 1 : 0));
  }

  std::string explanation;
  bool has_indices = false;
  std::optional<size_t> heir;

 private:
  bool is_on_gpu_;
  Loaded loaded_;
};

}  // namespace

void bind_calls(nb::module_& module) {
  const nb::exception<NeedsFixedShape> refusal(module, "_NeedsFixedShape", module.attr("Error"));
  const nb::call_guard<nb::gil_scoped_release> without_gil;
  module.def("_unload_collected_calls", [] { collected().clear(); });
  nb::class_<Call>(module, "_Call", "A compiled entry point, as a forward and a backward call.")
      .def(nb::init<const Module&, std::optional<int>, const std::string&, const Bindings&,
                    const Names&, const Names&, int>(),
           "model"_a, nb::kw_only(), "gpu"_a.none(), "precision"_a, "bounds"_a, "later_inputs"_a,
           "later_outputs"_a, "threads"_a)
      .def_ro("explanation", &Call::explanation)
      .def_ro("has_indices", &Call::has_indices)
      .def_ro("heir", &Call::heir, "Which later output may have the memory of what is saved.")
      .def("sizes", &Call::sizes, "dims"_a, without_gil,
           "The bytes of what is saved, and of the forward and the backward workspace.")
      .def("forward", &Call::run<lmc_function_forward>, "pointers"_a, "dims"_a, "saved"_a,
           "workspace"_a, "stream"_a, without_gil,
           "Takes the earlier inputs, then the earlier outputs, each in the model's order.")
      .def("backward", &Call::run<lmc_function_backward>, "pointers"_a, "dims"_a, "saved"_a,
           "workspace"_a, "stream"_a, without_gil,
           "Takes the earlier inputs, the later inputs, then the later outputs.")
      .def("check", &Call::check, "wait"_a, without_gil, "Raises the fault of an earlier call.");
}

}  // namespace lmc::python
