// `lmc compile` and `lmrun train`, in this process. Their options come as the commands' words.
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <memory>
#include <optional>

#include "compiler/formats/model_file.h"
#include "lmc/runtime.hpp"
#include "support/error.h"
#include "tools/command_line/run_options.h"
#include "tools/python/bindings/crossing.h"
#include "tools/python/bindings/job.h"
#include "tools/training/session/launch.h"
#include "tools/training/trainer/train.h"

namespace lmc::python {
namespace {

using namespace nb::literals;

/// Bytes, since a path need not be UTF-8.
using Words = std::vector<nb::bytes>;

std::vector<std::string> to_strings(const Words& words) {
  std::vector<std::string> strings;
  for (const nb::bytes& word : words) strings.emplace_back(word.c_str(), word.size());
  return strings;
}

std::shared_ptr<const std::string> content_of(const Module* model) {
  return model != nullptr ? std::make_shared<const std::string>(write_model(*model)) : nullptr;
}

rt::Plan compile_here(const Words& words, const Module* model, int gpu) {
  PlanRequest request = parse_plan_request(to_strings(words));
  request.flags.model_content = content_of(model);
  request.flags.gpu = gpu;
  const auto plan = std::make_shared<std::optional<rt::Plan>>();
  const auto work = [request, plan](const Caller& caller) {
    const Compilation compilation = make_plan(Model::open(request.flags), request).compilation;
    if (caller.asks_to_stop()) return;
    deliver(compilation, request);
    plan->emplace(compilation.plan, request.output.empty() ? "the plan" : request.output);
  };
  run_job(work, OnSignal::kLeave);
  return std::move(plan->value());
}

std::string train_here(const Words& words, const Module* model) {
  TrainFlags flags = parse_train_flags(to_strings(words));
  flags.model_content = content_of(model);
  const auto figures = std::make_shared<std::string>();
  const auto work = [flags, figures](Caller& caller) {
    run_as_rank("train", flags, caller.world(), [&] { *figures = to_json(train(flags, caller)); });
    if (figures->empty()) throw Error("the run failed, as an earlier rank reports");
  };
  run_job(work, OnSignal::kWait);
  return *figures;
}

}  // namespace

void bind_commands(nb::module_& module) {
  module.def("_compile", compile_here, "words"_a, "model"_a.none(), "gpu"_a,
             "A model that is given stands in for the file that the words name.");
  module.def("_train", train_here, "words"_a, "model"_a.none(),
             "The same for training. Returns the figures as JSON.");
}

}  // namespace lmc::python
