#include "tools/check/comparison.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "compiler/ops/ops.h"
#include "models/roles.h"
#include "support/error.h"
#include "tools/reference/samples.h"

namespace lmc {
namespace {

constexpr double kTrainingRate = 0x1p-3;
constexpr double kRevealingRate = 0x1p16;
/// A change this much smaller than the call's largest is a zero, but for the rounding of f64.
constexpr double kVanishing = 1e-10;
/// Each leaves a tenth of the error of a moving average that decays by 0.9.
constexpr int kMostNudges = 5;
constexpr std::string_view kChange = "change in";

std::vector<std::string> globals_of(const Function& function, const OpDef& access) {
  std::vector<std::string> names;
  for (const Node& node : function.body.nodes) {
    if (node.is(access)) names.push_back(node.text("global"));
  }
  return names;
}

std::set<std::string> globals_of(const Function& function) {
  std::set<std::string> names;
  for (const Node& node : function.body.nodes) {
    if (node.is(kLoad) || node.is(kStore)) names.insert(node.text("global"));
  }
  return names;
}

Elements sample(std::string_view seed, const Type& type, InputRange range) {
  const int64_t count = type.elements().extent();
  if (type.is_float()) return sample_floats(seed, count, range.low, range.high);
  Elements elements = sample_integers(seed, count, std::llround(range.high - range.low) + 1);
  for (double& element : elements) element += range.low;
  return elements;
}

/// Some gradients are sums that cancel, such as that of a bias before a normalisation. What is left
/// of those is judged beside the others.
void rescale_vanishing(std::vector<Finding>& changes) {
  double size = 0;
  double largest = 0;
  for (const Finding& change : changes) {
    size = std::max(size, change.deviation.size);
    largest = std::max(largest, change.deviation.largest);
  }
  for (Finding& change : changes) {
    if (change.deviation.size > kVanishing * size) continue;
    change.deviation.size = size;
    change.deviation.largest = largest;
  }
}

bool may_be_rounding(const Finding& finding) {
  return finding.differs() && std::isfinite(finding.deviation.relative());
}

/// Whether the call computed all else right, and went astray only in changing its parameters.
bool only_changes_differ(const std::vector<Finding>& findings) {
  const auto differs_otherwise = [](const Finding& finding) {
    return finding.differs() && !finding.what.starts_with(kChange);
  };
  return std::ranges::any_of(findings, &Finding::differs) &&
         std::ranges::none_of(findings, differs_otherwise);
}

using Reader = std::function<Elements(const std::string& tensor)>;

Reader reader_of(Executor& executor) {
  return [&executor](const std::string& tensor) { return executor.read(tensor); };
}

class Comparer {
 public:
  Comparer(Module& module, Executor& subject, Executor& reference, const ComparisonOptions& options)
      : module_(module),
        subject_(subject),
        reference_(reference),
        options_(options),
        rate_input_(models::Roles(module.properties).name_of(models::Role::kLearningRate)) {}

  std::vector<Finding> run() {
    std::vector<Function*> order;
    for (Function& function : module_.functions) order.push_back(&function);
    for (Function* function : order) call(*function, 1);
    // The last huge step need not be undone.
    std::ranges::stable_partition(order, [&](Function* each) { return !has_free_rate(*each); });
    for (Function* function : order) call(*function, 2);
    return std::move(findings_);
  }

 private:
  bool has_free_rate(const Function& function) const {
    const auto is_rate = [this](Value x) { return x.name() == rate_input_ && x.type().is_float(); };
    const auto fixed = options_.fixed.find(function.name);
    const bool is_fixed = fixed != options_.fixed.end() && fixed->second.contains(rate_input_);
    return !is_fixed && !options_.ranges.contains(rate_input_) &&
           std::ranges::any_of(function.body.arguments(), is_rate);
  }

  void call(Function& function, int number) {
    for (const std::string& name : overshot_) subject_.write(name, globals_.at(name));
    overshot_.clear();
    share_globals(function);
    const NamedElements inputs = draw_inputs(function, number);
    for (Executor* executor : {&subject_, &reference_}) {
      for (const auto& [name, elements] : inputs) executor->write(name, elements);
      executor->run(function.name);
    }
    std::vector<Finding> findings =
        compare_results(function, number, reader_of(subject_), reader_of(reference_));
    if (options_.noise > 0 && std::ranges::any_of(findings, may_be_rounding)) {
      const NamedElements exact = read_reference(function);
      follow_states(function, number, inputs, findings);
      if (std::ranges::any_of(findings, may_be_rounding)) {
        measure_sensitivities(function, number, inputs, exact, findings);
      }
      shared_.clear();
    }
    findings_.insert(findings_.end(), findings.begin(), findings.end());
    forget_stores(function, number);
  }

  void share_globals(const Function& function) {
    for (const std::string& name : globals_of(function)) {
      if (!globals_.contains(name)) globals_[name] = subject_.read(name);
      if (shared_.insert(name).second) reference_.write(name, globals_[name]);
    }
  }

  NamedElements draw_inputs(Function& function, int number) const {
    InputRanges ranges = infer_input_ranges(function);
    const double rate = number == 1 ? kTrainingRate : kRevealingRate;
    if (has_free_rate(function)) ranges[rate_input_] = {rate, rate};
    for (const auto& [name, range] : options_.ranges) ranges[name] = range;
    NamedElements inputs;
    for (Value input : function.body.arguments()) {
      inputs[input.name()] = sample(strf("{} {} {}", function.name, number, input.name()),
                                    input.type(), ranges.at(input.name()));
    }
    if (const auto fixed = options_.fixed.find(function.name); fixed != options_.fixed.end()) {
      for (const auto& [name, elements] : fixed->second) inputs[name] = elements;
    }
    return inputs;
  }

  std::vector<Finding> compare_results(const Function& function, int number, const Reader& actual,
                                       const Reader& expected) const {
    const auto compare = [&](std::string_view kind, const std::string& name, const Type& type,
                             const Elements& start) {
      const DType stored = options_.precision == Precision::kF64 ? DType::kF64 : type.dtype;
      const double half_ulp = std::ldexp(0.5, -element_type(stored).fraction_bits);
      const double rounding = start.empty() || !type.is_float() ? 0 : half_ulp;
      return Finding{.entry = function.name,
                     .call = number,
                     .what = strf("{} {}", kind, name),
                     .type = type,
                     .deviation = Deviation::measure(actual(name), expected(name), start, rounding),
                     .tolerance = type.is_float() ? options_.tolerance : 0};
    };
    std::vector<Finding> findings;
    for (size_t i = 0; i < function.output_names.size(); ++i) {
      findings.push_back(
          compare("output", function.output_names[i], function.body.yields[i].type(), {}));
    }
    std::vector<Finding> changes;
    for (const std::string& name : globals_of(function, kStore)) {
      const Global& global = module_.global(name);
      if (global.kind != Global::Kind::kParameter) {
        findings.push_back(compare("state", name, global.type, {}));
      } else if (!has_free_rate(function) || number > 1) {
        changes.push_back(compare(kChange, name, global.type, globals_.at(name)));
      }
    }
    rescale_vanishing(changes);
    findings.insert(findings.end(), changes.begin(), changes.end());
    return findings;
  }

  NamedElements read_reference(const Function& function) const {
    NamedElements results;
    for (const std::string& name : function.output_names) results[name] = reference_.read(name);
    for (const std::string& name : globals_of(function, kStore))
      results[name] = reference_.read(name);
    return results;
  }

  /// An optimizer that divides one state by another makes a whole step of the rounding error in a
  /// gradient that should be zero. So once the states have agreed, this nudges the reference's
  /// start until it ends in the subject's states, and judges the changes from there.
  void follow_states(const Function& function, int number, const NamedElements& inputs,
                     std::vector<Finding>& findings) {
    NamedElements nudged;
    for (const std::string& name : globals_of(function, kStore)) {
      const Global& global = module_.global(name);
      if (global.kind != Global::Kind::kParameter && global.type.is_float())
        nudged[name] = globals_.at(name);
    }
    for (int i = 0; i < kMostNudges && !nudged.empty() && only_changes_differ(findings); ++i) {
      for (auto& [name, start] : nudged)
        start = difference(start, difference(reference_.read(name), subject_.read(name)));
      for (const std::string& name : globals_of(function))
        reference_.write(name, (nudged.contains(name) ? nudged : globals_).at(name));
      for (const auto& [name, elements] : inputs) reference_.write(name, elements);
      reference_.run(function.name);
      const std::vector<Finding> again =
          compare_results(function, number, reader_of(subject_), reader_of(reference_));
      for (size_t k = 0; k < findings.size(); ++k) {
        if (findings[k].differs() && !again[k].differs()) findings[k] = again[k];
      }
    }
  }

  /// Repeats the reference's last call from a start that is a little off.
  void measure_sensitivities(const Function& function, int number, const NamedElements& inputs,
                             const NamedElements& exact, std::vector<Finding>& findings) {
    const Reader expected = [&](const std::string& name) { return exact.at(name); };
    for (int draw = 0; draw < kPerturbations; ++draw) {
      Perturbed twin(module_, reference_, options_.noise, draw);
      for (const std::string& name : globals_of(function)) twin.write(name, globals_.at(name));
      for (const auto& [name, elements] : inputs) twin.write(name, elements);
      twin.run(function.name);
      const std::vector<Finding> moves =
          compare_results(function, number, reader_of(twin), expected);
      for (size_t i = 0; i < findings.size(); ++i) {
        findings[i].sensitivity = std::max(findings[i].sensitivity, moves[i].deviation.relative());
      }
    }
  }

  void forget_stores(const Function& function, int number) {
    for (const std::string& name : globals_of(function, kStore)) {
      shared_.erase(name);
      const bool is_parameter = module_.global(name).kind == Global::Kind::kParameter;
      if (is_parameter && has_free_rate(function) && number > 1) {
        overshot_.push_back(name);
      } else {
        globals_.erase(name);
      }
    }
  }

  Module& module_;
  Executor& subject_;
  Executor& reference_;
  const ComparisonOptions& options_;
  const std::string rate_input_;
  NamedElements globals_;              // as the next call must find them
  std::set<std::string> shared_;       // of those, the ones that the reference has
  std::vector<std::string> overshot_;  // and the ones that the subject has lost to a huge step
  std::vector<Finding> findings_;
};

}  // namespace

std::string Finding::explain() const {
  Extents index = type.extents();
  int64_t rest = deviation.worst_index;
  for (size_t axis = index.size(); axis-- > 0;) {
    const int64_t extent = index[axis];
    index[axis] = rest % extent;
    rest /= extent;
  }
  const std::string place = strf("in call {} of @{}", call, entry);
  if (verdict() == Verdict::kInconclusive) {
    return strf(
        "the {} cannot be judged {}: its relative error is {:.1e}, but rounding alone moves it by "
        "{:.1e}",
        what, place, deviation.relative(), sensitivity);
  }
  const bool is_finite =
      std::isfinite(deviation.worst_actual) && std::isfinite(deviation.worst_expected);
  const std::string fault =
      is_finite ? strf("differs {}: its relative error is {:.1e}, and {:.2g} is allowed", place,
                       deviation.relative(), allowed_error(tolerance, sensitivity))
                : strf("is not finite {}", place);
  return strf("the {} {}\n  {} {:.9g}, and {} {:.9g}", what, fault,
              index.empty() ? "it is" : strf("its worst element, [{}], is", join(index, ",")),
              deviation.worst_actual, is_finite ? "should be" : "the reference has",
              deviation.worst_expected);
}

Verdict worst_verdict(const std::vector<Finding>& findings) {
  Verdict worst = Verdict::kAgrees;
  for (const Finding& finding : findings) worst = std::max(worst, finding.verdict());
  return worst;
}

std::vector<Finding> compare_executors(Module& module, Executor& subject, Executor& reference,
                                       const ComparisonOptions& options) {
  return Comparer(module, subject, reference, options).run();
}

}  // namespace lmc
