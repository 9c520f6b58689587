#include <algorithm>
#include <charconv>
#include <cmath>
#include <future>

#include "compiler/ir/model_file.h"
#include "compiler/ir/rewrite.h"
#include "compiler/passes/pass.h"
#include "support/files.h"
#include "tools/check/comparison.h"
#include "tools/check/compiled_module.h"
#include "tools/check/sensitivity.h"
#include "tools/common/compile_model.h"
#include "tools/common/run_tool.h"
#include "tools/common/shape_inputs.h"
#include "tools/common/unused_options.h"
#include "tools/lmc/commands.h"
#include "tools/reference/interpreter.h"

namespace lmc {
namespace {

constexpr double kPatienceSeconds = 60;
constexpr double kLeastScale = 0.125;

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

/// A model may round to 16 bits itself, which neither reference does.
double usual_tolerance(Module& module, Precision precision) {
  bool rounds = false;
  for (Function& function : module.functions) {
    walk(function.body, [&](const Node& node) {
      rounds |= std::ranges::count(node.operands, DType::kBF16, &Value::dtype) > 0 ||
                std::ranges::count(node.results(), DType::kBF16, &Value::dtype) > 0;
    });
  }
  const double own = tolerance_of(precision);
  return rounds && precision != Precision::kF64 ? std::max(own, tolerance_of(Precision::kBF16))
                                                : own;
}

/// The options that the model is to be compiled with, or that its plan was.
CompileOptions prepare(Model& model, CompileFlags flags) {
  refuse_unused_data(model, flags, {"--lowercase", "--blank-lines"});
  model.learn_vocabulary(flags);
  if (model.plan) {
    check_flags_against_plan(model, flags);
    model.module = model_of_plan(*model.plan, model.path.string());
    flags.target = lmc_plan_device(model.plan.get());
    flags.precision = parse_precision(lmc_plan_precision(model.plan.get()));
    flags.scan = parse_scan_strategy(model.property(kScanProperty).value_or("auto"));
  } else {
    bind_dimensions(model, flags, model.weights.empty() ? "" : read_file(model.weights));
  }
  model.check_vocabulary_size();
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

void print_findings(const std::vector<Finding>& findings) {
  std::string heading;
  for (const Finding& finding : findings) {
    if (const std::string call = strf("@{}, call {}", finding.entry, finding.call); call != heading)
      print_result(heading = call);
    const Deviation& deviation = finding.deviation;
    const bool is_blurred = deviation.uncounted > finding.tolerance * deviation.size;
    const std::string remark =
        finding.differs() ? "  DIFFERS"
        : is_blurred ? strf("  (rounding hides up to {:.0e})", deviation.uncounted / deviation.size)
                     : "";
    print_result(strf("  {:7.1e}  {}{}", deviation.relative(), finding.what, remark));
  }
}

void conclude(const std::vector<Finding>& findings, std::string_view reference, double scale) {
  if (findings.empty()) throw Error("there is nothing to check: nothing is returned or stored");
  const auto first = std::ranges::find_if(findings, &Finding::differs);
  if (first != findings.end()) {
    throw Error("{}{}", first->explain(),
                std::isfinite(first->deviation.worst_expected)
                    ? ""
                    : "\n  to fix: if the inputs do not suit the model, use --input NAME=LOW:HIGH");
  }
  const Finding& worst = *std::ranges::max_element(
      findings, {}, [](const Finding& finding) { return finding.deviation.relative(); });
  print_result(strf("passed against {}{}: the worst of {} is {:.1e}, for the {} in @{}", reference,
                    scale < 1 ? strf(", with the parameters times {}", scale) : "",
                    counted(std::ssize(findings), "error"), worst.deviation.relative(), worst.what,
                    worst.entry));
}

}  // namespace

void CheckCommand::run() const {
  Model model = Model::open(flags);
  const CompileOptions options = prepare(model, flags);
  // Only the reference loses the other entry points: the subject is the plan that will be used.
  Module checked = copy_of(*model.module);
  keep_entries(checked, entries);
  run_pass("drop-training", checked, options);
  Module recorded = copy_of(checked);
  run_pass("bind-dimensions", checked, {});
  run_pass("differentiate", checked, {});
  const InputRanges ranges = parse_ranges(inputs, checked);
  const ComparisonOptions comparison{
      .precision = options.precision,
      .tolerance = tolerance.value_or(usual_tolerance(checked, options.precision)),
      .ranges = ranges,
      .fixed = shape_inputs(*model.module, checked, ranges)};

  const bool is_stepwise = wants_stepwise(reference, checked, options);
  print_note(strf("checking {} for {} in {}, with a tolerance of {:g}", model.path, options.target,
                  options.precision, comparison.tolerance));
  std::future<Compilation> stepwise;
  if (is_stepwise) {
    stepwise = std::async(std::launch::async, [&] {
      return compile(std::move(recorded),
                     {options.target, Precision::kF64, ScanStrategy::kStepwise});
    });
  }
  CompiledModule subject = model.plan ? CompiledModule(std::move(model.plan))
                                      : CompiledModule(*std::move(model.module), options);
  const std::string stepwise_plan = is_stepwise ? stepwise.get().plan : "";
  const auto new_reference = [&]() -> std::unique_ptr<Executor> {
    if (!is_stepwise) return std::make_unique<Interpreter>(checked);
    return std::make_unique<CompiledModule>(load_plan(stepwise_plan, "the reference"));
  };
  double scale = 1;
  const auto set_parameters = [&] {
    if (!model.weights.empty()) subject.load_weights(model.weights);
    if (scale < 1) scale_parameters(checked, subject, scale);
  };

  set_parameters();
  const std::unique_ptr<Executor> oracle = new_reference();
  std::vector<Finding> findings = compare_executors(checked, subject, *oracle, comparison);
  // Where the model itself multiplies rounding errors, a difference says nothing about the plan.
  while (std::ranges::any_of(findings, &Finding::differs) && scale > kLeastScale) {
    subject.restart();
    set_parameters();
    const double own = sensitivity(checked, subject, *oracle, *new_reference(), comparison);
    if (own <= comparison.tolerance / 2 || !std::isfinite(own)) break;
    print_note(
        strf("rounding the parameters alone moves the reference by {:.1e}, so the check starts "
             "again with them halved",
             own));
    scale_parameters(checked, subject, 0.5);
    scale /= 2;
    findings = compare_executors(checked, subject, *oracle, comparison);
  }
  print_findings(findings);
  conclude(findings, is_stepwise ? "an f64 stepwise plan" : "the interpreter", scale);
}

}  // namespace lmc
