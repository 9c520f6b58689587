#include <algorithm>
#include <charconv>
#include <cmath>
#include <future>
#include <set>

#include "compiler/analysis/dataflow.h"
#include "compiler/driver/compile.h"
#include "compiler/formats/model_file.h"
#include "compiler/ir/rewrite.h"
#include "compiler/passes/pass.h"
#include "compiler/scan/strategy.h"
#include "tools/check/comparison.h"
#include "tools/check/compiled_module.h"
#include "tools/check/sensitivity.h"
#include "tools/check/stateless_plan.h"
#include "tools/common/console.h"
#include "tools/common/failures.h"
#include "tools/compiling/model/unused_options.h"
#include "tools/compiling/plan/compile_model.h"
#include "tools/compiling/plan/shape_inputs.h"
#include "tools/lmc/commands.h"
#include "tools/reference/interpreter.h"
#include "tools/training/session/input_file.h"

namespace lmc {
namespace {

constexpr double kPatienceSeconds = 60;

Module copy_of(const Module& module) { return read_model(write_model(module), "the model"); }

void keep_entries(Module& module, const std::vector<std::string>& entries) {
  if (entries.empty()) return;
  std::vector<std::string> known;
  for (const Function& function : module.functions) known.push_back(function.name);
  for (const std::string& entry : entries) {
    if (std::ranges::count(known, entry) > 0) continue;
    throw Error("--entry: there is no '{}': choose from {}", entry, join(known, ", "));
  }
  module.functions.remove_if(
      [&](const Function& function) { return std::ranges::count(entries, function.name) == 0; });
}

const Type& input_type(const Module& module, const std::string& name) {
  for (const Function& function : module.functions) {
    for (Value input : function.body.arguments()) {
      if (input.name() == name) return input.type();
    }
  }
  throw Error("--input: no entry point that is checked has an input '{}'", name);
}

InputRanges parse_ranges(const std::vector<std::string>& texts, const Module& module) {
  InputRanges ranges;
  for (const std::string& text : texts) {
    const auto malformed = [&] {
      return UsageError("--input: expected NAME=VALUE or NAME=LOW:HIGH, not '{}'", text);
    };
    const auto number = [&](const std::string& digits) {
      double value = NAN;
      const char* end = digits.data() + digits.size();
      if (std::from_chars(digits.data(), end, value).ptr != end || !std::isfinite(value))
        throw malformed();
      return value;
    };
    const size_t equals = text.rfind('=');
    if (equals == std::string::npos) throw malformed();
    const std::string name = text.substr(0, equals);
    const std::string ends = text.substr(equals + 1);
    const size_t colon = ends.find(':');
    const InputRange range{number(ends.substr(0, colon)),
                           number(colon == std::string::npos ? ends : ends.substr(colon + 1))};
    if (range.low > range.high) throw malformed();
    if (const DType dtype = input_type(module, name).dtype;
        !can_hold(dtype, range.low) || !can_hold(dtype, range.high)) {
      throw Error("--input {}: that input holds {}", text, dtype);
    }
    ranges[name] = range;
  }
  return ranges;
}

/// Of each entry point that is checked. The plan takes no others.
std::map<std::string, NamedElements> shape_inputs(const Module& model, const Module& checked,
                                                  const InputRanges& ranges) {
  const auto limit = [&ranges](const std::string& input, double number) {
    const auto range = ranges.find(input);
    return range == ranges.end() ? number
                                 : std::clamp(number, range->second.low, range->second.high);
  };
  std::map<std::string, NamedElements> inputs;
  for (const Function& entry : checked.functions) {
    inputs[entry.name] = find_shape_inputs(model, entry.name, limit);
  }
  return inputs;
}

NamedElements given_inputs(const InputFile& file, const Module& checked) {
  NamedElements inputs;
  for (const Value input : checked.function(file.entry()).body.arguments()) {
    inputs[input.name()] = file.elements(input.name(), input.type());
  }
  return inputs;
}

std::optional<InputFile> open_inputs(const CheckCommand& command, const Model& model) {
  if (!command.input_file) return std::nullopt;
  if (command.entries.size() > 1) throw UsageError("--inputs is for one --entry");
  std::optional<std::string> entry;
  if (!command.entries.empty()) entry = command.entries.front();
  return std::optional<InputFile>(std::in_place, *command.input_file, Signature::of(model, entry));
}

/// A model may round to 16 bits itself, which neither reference does.
Precision coarsest_precision(Module& module, Precision precision) {
  if (precision == Precision::kF64) return precision;
  for (Function& function : module.functions) {
    for (const Value value : all_values(function.body)) {
      if (!is_short_float(value.dtype())) continue;
      const Precision own = value.dtype() == DType::kF16 ? Precision::kF16 : Precision::kBF16;
      precision = std::ranges::max(precision, own, {}, tolerance_of);
    }
  }
  return precision;
}

/// The options that the model is to be compiled with, or that its plan was.
CompileOptions prepare(Model& model, CompileFlags flags, const std::optional<InputFile>& inputs) {
  refuse_unused_data(model, flags, {"--lowercase", "--blank-lines"});
  model.learn_vocabulary(flags);
  if (inputs) {
    inputs->settle(model, {flags});
  } else {
    settle_dimensions(model, flags);
  }
  if (model.plan) {
    model.module = model_of_plan(*model.plan, model.path.string());
    flags.target = lmc_plan_device(model.plan.get());
    flags.precision = parse_precision(lmc_plan_precision(model.plan.get()));
    flags.scan = parse_scan_strategy(model.property(kScanProperty).value_or("auto"));
  }
  return choose_options(flags, *model.module);
}

bool wants_stepwise(const std::string& flag, const Module& module, const CompileOptions& options) {
  const bool is_itself = options.precision == Precision::kF64 &&
                         (!options.target.is_cuda() || options.scan == ScanStrategy::kStepwise);
  if (flag == "stepwise" && is_itself) {
    throw UsageError("--reference stepwise would compare an f64 stepwise plan with itself");
  }
  if (!flag.empty()) return flag == "stepwise";
  const double seconds = 2 * Interpreter::estimate_seconds(module);
  if (seconds <= kPatienceSeconds) return false;
  print_note(strf("the interpreter {} take about {:.0f} s{}", is_itself ? "will" : "would", seconds,
                  is_itself ? "" : ", so the reference is an f64 stepwise plan"));
  return !is_itself;
}

std::string remark_on(const Finding& finding) {
  const Deviation& deviation = finding.deviation;
  if (finding.differs()) return "  DIFFERS";
  if (deviation.relative() > finding.tolerance) {
    return strf("  {}(rounding alone moves it by {:.1e})",
                finding.verdict() == Verdict::kInconclusive ? "INCONCLUSIVE " : "",
                finding.sensitivity);
  }
  if (deviation.uncounted <= finding.tolerance * deviation.size) return "";
  return strf("  (rounding hides up to {:.0e})", deviation.uncounted / deviation.size);
}

void print_findings(const std::vector<Finding>& findings, std::string_view extents) {
  std::string heading;
  for (const Finding& finding : findings) {
    const std::string call = strf("@{}, call {}{}", finding.entry, finding.call, extents);
    if (call != heading) print_result(heading = call);
    print_result(
        strf("  {:7.1e}  {}{}", finding.deviation.relative(), finding.what, remark_on(finding)));
  }
}

std::vector<std::string> inconclusive_entries(const std::vector<Finding>& findings) {
  std::set<std::string> entries;
  for (const Finding& finding : findings) {
    if (finding.verdict() == Verdict::kInconclusive) entries.insert(finding.entry);
  }
  return {entries.begin(), entries.end()};
}

/// " with steps=9, window=125", or nothing.
std::string with_extents(const Bindings& dimensions) {
  std::vector<std::string> extents;
  for (const auto& [name, extent] : dimensions) extents.push_back(strf("{}={}", name, extent));
  return extents.empty() ? "" : strf(" with {}", join(extents, ", "));
}

/// The graph as a reference runs it.
Module expanded(const Module& module) {
  Module copy = copy_of(module);
  run_pass("bind-dimensions", copy, {});
  run_pass("differentiate", copy, {});
  return copy;
}

class Check {
 public:
  explicit Check(const CheckCommand& command)
      : model_(Model::open(command.flags)),
        inputs_(open_inputs(command, model_)),
        options_(prepare(model_, command.flags, inputs_)),
        checked_(copy_of(*model_.module)),
        is_plan_(model_.plan != nullptr) {
    // Only the reference loses the other entry points: the subject is the plan that will be used.
    keep_entries(checked_, inputs_ ? std::vector{inputs_->entry()} : command.entries);
    run_pass("drop-training", checked_, options_);
    Module graph = expanded(checked_);
    const Precision coarsest = coarsest_precision(graph, options_.precision);
    const double tolerance = command.tolerance.value_or(tolerance_of(coarsest));
    // To ask for less than the usual error is to ask for less rounding.
    const double strictness = std::min(tolerance / tolerance_of(coarsest), 1.0);
    comparison_ = {.precision = options_.precision,
                   .tolerance = tolerance,
                   .ranges = parse_ranges(command.inputs, graph),
                   .noise = strictness * rounding_noise(coarsest)};
    if (inputs_) {
      comparison_.fixed[inputs_->entry()] = given_inputs(*inputs_, graph);
    } else {
      comparison_.fixed = shape_inputs(*model_.module, graph, comparison_.ranges);
    }
    is_stepwise_ = wants_stepwise(command.reference, graph, options_);
  }

  void run() {
    print_note(strf("checking {} for {} in {}, with a tolerance of {:g}", model_.path,
                    options_.target, options_.precision, comparison_.tolerance));
    conclude(judge_over_fewer_steps(checked_, [this](const Bindings& fewer) {
      fewer.empty() ? compare_as_given() : compare_shortened(fewer);
      return worst_verdict(findings_);
    }));
  }

 private:
  void compare_as_given() {
    findings_ = compare(
        checked_, [this] { return is_plan_ ? std::move(model_.plan) : plan_of(*model_.module); });
    print_findings(findings_, "");
  }

  /// A shorter plan would say nothing about a plan, or inputs, that came as a file.
  void compare_shortened(Bindings fewer) {
    if (is_plan_ || inputs_) return;
    const std::vector<std::string> entries = inconclusive_entries(findings_);
    Model shorter{.path = model_.path, .module = copy_of(checked_)};
    keep_entries(*shorter.module, entries);
    const Bindings own = step_dimensions(*shorter.module);
    std::erase_if(fewer, [&](const auto& dimension) { return !own.contains(dimension.first); });
    Bindings all = fewer;
    all.insert(shortened_.begin(), shortened_.end());
    if (all == shortened_) return;
    print_note(strf("rounding errors grow too much in @{}, so the check goes on{}",
                    join(entries, ", @"), with_extents(fewer)));
    try {
      bind_dimensions(shorter, {.dimensions = fewer}, "");
      expanded(*shorter.module);
    } catch (const Error& error) {
      return print_note(strf("the model cannot take those extents: {}", error.what()));
    }
    std::erase_if(findings_, [&](const Finding& finding) {
      return std::ranges::count(entries, finding.entry) > 0;
    });
    const std::vector<Finding> findings =
        compare(*shorter.module, [&] { return plan_of(*shorter.module); });
    print_findings(findings, with_extents(fewer));
    findings_.insert(findings_.end(), findings.begin(), findings.end());
    shortened_ = all;
  }

  PlanHandle plan_of(const Module& module) const {
    return load_plan(compile(copy_of(module), options_).plan, "the new plan");
  }

  std::unique_ptr<Executor> executor_of(PlanHandle plan) const {
    if (is_stateless(*plan)) return std::make_unique<StatelessPlan>(std::move(plan));
    auto instance = std::make_unique<CompiledModule>(std::move(plan));
    if (!model_.weights.empty()) instance->load_weights(model_.weights);
    return instance;
  }

  std::vector<Finding> compare(const Module& module,
                               const std::function<PlanHandle()>& make_plan) const {
    Module graph = expanded(module);
    auto making = std::async(std::launch::async, [&]() -> std::string {
      if (!is_stepwise_) return "";
      return compile(copy_of(module), {options_.target, Precision::kF64, ScanStrategy::kStepwise})
          .plan;
    });
    const std::unique_ptr<Executor> subject = executor_of(make_plan());
    std::unique_ptr<Executor> reference;
    if (is_stepwise_) {
      reference = std::make_unique<CompiledModule>(load_plan(making.get(), "the reference"));
    } else {
      reference = std::make_unique<Interpreter>(graph);
    }
    return compare_executors(graph, *subject, *reference, comparison_);
  }

  void conclude(Verdict verdict) const {
    if (findings_.empty()) throw Error("there is nothing to check: nothing is returned or stored");
    const Finding& first = *std::ranges::find(findings_, verdict, &Finding::verdict);
    if (verdict == Verdict::kDiffers) {
      throw Error(
          "{}{}", first.explain(),
          inputs_ || std::isfinite(first.deviation.worst_expected)
              ? ""
              : "\n  to fix: if the inputs do not suit the model, use --input NAME=LOW:HIGH");
    }
    if (verdict == Verdict::kInconclusive) {
      throw Inconclusive("{}\n  to fix: {}", first.explain(),
                         inputs_    ? "give inputs of fewer steps, or use a finer --precision"
                         : is_plan_ ? "check the model, which can be compiled for fewer steps"
                                    : "check a model of fewer steps, or use a finer --precision");
    }
    const Finding& worst = *std::ranges::max_element(
        findings_, {}, [](const Finding& finding) { return finding.deviation.relative(); });
    print_result(strf("passed against {}{}: the worst of {} is {:.1e}, for the {} in @{}",
                      is_stepwise_ ? "an f64 stepwise plan" : "the interpreter",
                      shortened_.empty() ? "" : ", in part" + with_extents(shortened_),
                      counted(std::ssize(findings_), "error"), worst.deviation.relative(),
                      worst.what, worst.entry));
  }

  Model model_;
  std::optional<InputFile> inputs_;
  CompileOptions options_;
  Module checked_;  // its dimensions are still symbols
  bool is_plan_;
  bool is_stepwise_ = false;
  ComparisonOptions comparison_;
  std::vector<Finding> findings_;  // of each entry point, the latest
  Bindings shortened_;
};

}  // namespace

void CheckCommand::run() const { Check(*this).run(); }

}  // namespace lmc
