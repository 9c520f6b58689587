#include "compiler/driver/compile.h"

#include "compiler/analysis/node_kinds.h"
#include "compiler/backends/backend.h"
#include "compiler/driver/memory_budget.h"
#include "compiler/driver/pipeline.h"
#include "compiler/formats/model_file.h"
#include "compiler/ops/scan.h"
#include "compiler/plan/describe.h"
#include "compiler/plan/generate.h"
#include "compiler/plan/write_plan.h"
#include "schema/envelope.h"
#include "support/error.h"

namespace lmc {
namespace {

void check_precision(const CompileOptions& options) {
  const bool needs_tensor_cores =
      options.precision == Precision::kTF32 || short_type_of(options.precision);
  if (needs_tensor_cores && options.target.default_precision() != Precision::kBF16) {
    throw Error(
        "precision {} needs a GPU of sm_80 or later, but the target is {}\n  to fix: use "
        "--precision f32 or f64",
        options.precision, options.target);
  }
  if (options.precision == Precision::kInt8 && !options.target.has_int8_products()) {
    throw Error("precision int8 needs a CPU with AVX2, but the target is {}\n  to fix: {}",
                options.target.is_cuda() ? to_string(options.target) : options.target.architecture,
                options.target.is_cuda() ? "use --target cpu" : "use --precision f32");
  }
}

void check_stateless(const Module& module, const CompileOptions& options) {
  for (const auto& [name, bound] : options.bounds) {
    if (!options.is_stateless) throw Error("only a stateless plan can have a bound for {}", name);
    if (bound < 1) throw Error("the bound of {} must be at least 1, not {}", name, bound);
  }
  if (!options.is_stateless) return;
  if (options.shard || options.memory_budget || options.scan == ScanStrategy::kCudnn)
    throw Error("a stateless plan takes none of --rank, --memory-budget and --scan cudnn");
  if (!module.globals.empty()) {
    throw Error("a stateless plan cannot keep the {} '{}'\n  to fix: make it an input",
                module.globals.front().kind, module.globals.front().name);
  }
  if (module.functions.size() != 1) {
    throw Error("a stateless plan is for one entry point, not {}\n  to fix: choose with --entry",
                module.functions.size());
  }
  const Function& function = module.functions.front();
  std::set<std::string> ports(function.output_names.begin(), function.output_names.end());
  for (Value input : function.body.arguments()) {
    if (!ports.insert(input.name()).second)
      throw Error("'{}' is both an input and an output of a stateless plan", input.name());
  }
  for (const std::string& name : options.later) {
    if (!ports.contains(name))
      throw Error("@{} has no input or output '{}' to come later", function.name, name);
  }
}

std::string explain_scans(Module& module) {
  std::string text;
  for (Function& function : module.functions) {
    walk(function.body, [&](const Node& node) {
      if (!node.is(kScan)) return;
      const ScanChoice& choice = node.notes.choice.value();
      if (is_local(node) && node.parent()->owner) return;
      const std::string line =
          strf("  {} in @{}: {}, since {}\n", node, function.name, choice.strategy, choice.reason);
      if (!choice.half || text.find(line) == std::string::npos) text += line;
    });
  }
  return text.empty() ? "" : "\nscan strategies\n" + text;
}

std::string heir_of_saved(const Program& program) {
  const std::vector<Buffer>& buffers = program.memory.buffers;
  if (std::ranges::count(buffers, Section::kSaved, &Buffer::section) != 1) return "";
  const auto heir = std::ranges::find(buffers, Section::kSaved, &Buffer::section)->heir;
  return heir ? std::ranges::find(program.tensors, *heir, &Tensor::buffer)->name : "";
}

}  // namespace

Compilation compile(Module module, const CompileOptions& options, Attachments attachments) {
  check_precision(options);
  check_stateless(module, options);
  const std::string model = write_model(module);
  Program program = lower(module, options);
  // Asked before generating code, which is slow, and again after it, which adds a few buffers.
  const auto fits = [&] {
    return !options.memory_budget || arena_bytes(program) <= *options.memory_budget;
  };
  Code code = fits() ? generate_code(program, options) : Code();
  if (!fits()) {
    return compile(read_model(model, "the model"), within_budget(model, options), attachments);
  }
  PlanContents contents{
      .options = options, .module = module, .program = program, .code = code, .model = model};
  if (options.is_stateless) {
    contents.layouts = lay_out_calls(program);
  } else {
    contents.arena = plan_arena(program);
  }
  const std::string plan = write_plan(contents);

  Compilation result{
      .plan = seal({plan, attachments.weights, attachments.vocabulary}),
      .explanation = describe_plan(seal({plan}), "the new plan") + explain_scans(module),
      .heir = heir_of_saved(program)};
  for (Code::Unit& unit : code.units) {
    result.sources.push_back(
        {strf("kernels{}.{}", result.sources.size(), backend_of(options.target).source_extension),
         std::move(unit.text), std::move(unit.binary.log)});
  }
  for (const Entry& entry : program.entries) {
    if (entry.name == kRefreshFunction) continue;
    for (const Command& command : entry.commands) result.knobs[entry.name].push_back(command.knob);
  }
  return result;
}

}  // namespace lmc
