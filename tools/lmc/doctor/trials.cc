#include "tools/lmc/doctor/trials.h"

#include <algorithm>
#include <utility>

#include "compiler/formats/text.h"
#include "compiler/passes/pass.h"
#include "support/error.h"
#include "tools/check/deviation.h"
#include "tools/compiling/model/unused_options.h"
#include "tools/compiling/plan/compile_model.h"
#include "tools/compiling/plan/shape_inputs.h"
#include "tools/reference/interpreter.h"
#include "tools/reference/samples.h"

namespace lmc {
namespace {

// It needs all that training does: random weights, a library's product and generated kernels.
constexpr std::string_view kJob = R"(
parameter @x : f32[4,8,16] = uniform(-1, 1)
parameter @w : f32[16,16] = uniform(-0.25, 0.25)
parameter @r : f32[16,16] = uniform(-0.25, 0.25)

func @job() {
  %x = load @x : f32[4,8,16]
  %w = load @w : f32[16,16]
  %r = load @r : f32[16,16]
  %xws = matmul %x, %w
  %h0 = constant value=0 : f32[8,16]
  %last = scan carry(%h = %h0) over(%xw = %xws) {
    %hr = matmul %h, %r
    %sum = add %xw, %hr
    %next = tanh %sum
    yield carry(%next)
  }
  %squares = multiply %last, %last
  %loss = reduce_sum %squares axes=[0,1]
  %dw, %dr = gradient %loss, %w, %r
  return %loss, %dw, %dr
}
)";

Elements read(lmc_instance& instance, const std::string& name, const Type& type) {
  Elements elements(type.elements().extent());
  check(lmc_read_f64(&instance, name.c_str(), elements.data(), elements.size()));
  return elements;
}

/// The worst relative error of its results.
double run_job(const Target& target, int gpu) {
  const CompileOptions options{.target = target, .takes_strided_views = false};
  const PlanHandle plan = load_plan(compile(parse(kJob, "the job"), options).plan, "the job");
  const lmc_options placement{.size = sizeof placement, .gpu = gpu};
  lmc_instance* created = nullptr;
  check(lmc_instance_create(plan.get(), &placement, &created));
  const InstanceHandle instance(created);
  check(lmc_run(instance.get(), "job"));

  Module module = parse(kJob, "the job");
  run_pass("differentiate", module, {});
  Interpreter reference(module);
  for (const Global& global : module.globals) {
    reference.write(global.name, read(*instance, global.name, global.type));
  }
  reference.run("job");
  const Function& job = module.function("job");
  double worst = 0;
  for (size_t i = 0; i < job.output_names.size(); ++i) {
    const std::string& name = job.output_names[i];
    const Elements actual = read(*instance, name, job.body.yields[i].type());
    worst = std::max(worst, relative_error(actual, reference.read(name)));
  }
  return worst;
}

PlanHandle plan_of(Model& model, const CompileFlags& flags) {
  refuse_unused_data(model, flags, {"--lowercase", "--blank-lines"});
  model.learn_vocabulary(flags);
  settle_dimensions(model, flags);
  if (model.plan) return std::move(model.plan);
  const CompileOptions options = choose_options(flags, *model.module);
  return load_plan(compile_model(*std::move(model.module), options).plan, model.path);
}

}  // namespace

Diagnosis try_device(std::string name, const std::string& description, const Target& target,
                     int gpu) {
  Diagnosis diagnosis{.name = name};
  try {
    const double error = run_job(target, gpu);
    if (error > tolerance_of(Precision::kF32)) {
      throw Error(
          "a small job gave wrong results, with an error of {:.1e}\n"
          "  to fix: empty the cache; if that does not help, suspect the {}",
          error, target.is_cuda() ? "driver or the GPU" : "C++ compiler");
    }
    diagnosis.summary = strf("a small job ran, with an error of {:.1e}", error);
  } catch (const std::exception& error) {
    diagnosis = Diagnosis::of_error(std::move(name), Diagnosis::Status::kFailed, error);
  }
  diagnosis.summary = strf("{}\n{}", description, diagnosis.summary);
  return diagnosis;
}

Diagnosis try_model(const CompileFlags& flags) try {
  Model model = Model::open(flags);
  const PlanHandle plan = plan_of(model, flags);
  const InstanceHandle instance = create_instance(*plan, /*threads=*/0);
  if (!model.weights.empty()) check(lmc_load_weights(instance.get(), model.weights.c_str()));
  for (size_t i = 0; i < lmc_plan_entry_count(plan.get()); ++i) {
    const char* entry = lmc_plan_entry_name(plan.get(), i);
    write_shape_inputs(instance.get(), *plan, entry);
    check(lmc_run(instance.get(), entry));
  }
  check(lmc_wait(instance.get()));
  return {
      .name = "model",
      .summary = strf("{} runs on {} ({}) in {}, with an arena of {}", flags.model,
                      lmc_plan_device(plan.get()), lmc_instance_device_name(instance.get()),
                      lmc_plan_precision(plan.get()), byte_count(lmc_plan_arena_bytes(plan.get()))),
      .path = flags.model};
} catch (const std::exception& error) {
  Diagnosis diagnosis = Diagnosis::of_error("model", Diagnosis::Status::kFailed, error);
  diagnosis.path = flags.model;
  return diagnosis;
}

}  // namespace lmc
