#include "tools/check/comparison.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "compiler/ops/ops.h"
#include "support/error.h"
#include "tools/reference/samples.h"

namespace lmc {
namespace {

constexpr const char* kRateInput = "learning_rate";
constexpr double kTrainingRate = 0x1p-3;
constexpr double kRevealingRate = 0x1p16;
/// A change this much smaller than the call's largest is a zero, but for the rounding of f64.
constexpr double kVanishing = 1e-10;

std::vector<std::string> globals_of(const Function& function, const OpDef& access) {
  std::vector<std::string> names;
  for (const Node& node : function.body.nodes) {
    if (node.is(access)) names.push_back(node.text("global"));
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

class Comparer {
 public:
  Comparer(Module& module, Executor& subject, Executor& reference, const ComparisonOptions& options)
      : module_(module), subject_(subject), reference_(reference), options_(options) {}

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
    const auto is_rate = [](Value x) { return x.name() == kRateInput && x.type().is_float(); };
    return !options_.ranges.contains(kRateInput) &&
           std::ranges::any_of(function.body.arguments(), is_rate);
  }

  void call(Function& function, int number) {
    for (const std::string& name : overshot_) subject_.write(name, globals_.at(name));
    overshot_.clear();
    share_globals(function);
    write_inputs(function, number);
    subject_.run(function.name);
    reference_.run(function.name);

    const Finding blank{.entry = function.name, .call = number};
    for (size_t i = 0; i < function.output_names.size(); ++i) {
      findings_.push_back(
          compare(blank, "output", function.output_names[i], function.body.yields[i].type()));
    }
    compare_stores(function, blank);
  }

  void share_globals(const Function& function) {
    for (const OpDef* access : {&kLoad, &kStore}) {
      for (const std::string& name : globals_of(function, *access)) {
        if (!globals_.contains(name)) globals_[name] = subject_.read(name);
        if (shared_.insert(name).second) reference_.write(name, globals_[name]);
      }
    }
  }

  void write_inputs(Function& function, int number) {
    InputRanges ranges = infer_input_ranges(function);
    const double rate = number == 1 ? kTrainingRate : kRevealingRate;
    if (has_free_rate(function)) ranges[kRateInput] = {rate, rate};
    for (const auto& [name, range] : options_.ranges) ranges[name] = range;
    for (Value input : function.body.arguments()) {
      const Elements elements = sample(strf("{} {} {}", function.name, number, input.name()),
                                       input.type(), ranges.at(input.name()));
      subject_.write(input.name(), elements);
      reference_.write(input.name(), elements);
    }
    if (!options_.fixed.contains(function.name)) return;
    for (const auto& [name, elements] : options_.fixed.at(function.name)) {
      subject_.write(name, elements);
      reference_.write(name, elements);
    }
  }

  void compare_stores(const Function& function, const Finding& blank) {
    std::vector<Finding> changes;
    for (const std::string& name : globals_of(function, kStore)) {
      const Global& global = module_.global(name);
      const bool is_parameter = global.kind == Global::Kind::kParameter;
      if (!is_parameter) {
        findings_.push_back(compare(blank, "state", name, global.type));
      } else if (!has_free_rate(function) || blank.call > 1) {
        changes.push_back(compare(blank, "change in", name, global.type, globals_.at(name)));
      }
      shared_.erase(name);
      if (is_parameter && has_free_rate(function) && blank.call > 1) {
        overshot_.push_back(name);
      } else {
        globals_.erase(name);
      }
    }
    rescale_vanishing(changes);
    findings_.insert(findings_.end(), changes.begin(), changes.end());
  }

  Finding compare(Finding finding, std::string_view kind, const std::string& name, const Type& type,
                  const Elements& start = {}) {
    const bool is_f64 = options_.precision == Precision::kF64 || type.dtype == DType::kF64;
    const double rounding = start.empty() || !type.is_float() ? 0 : is_f64 ? 0x1p-53 : 0x1p-24;
    finding.what = strf("{} {}", kind, name);
    finding.type = type;
    finding.deviation =
        Deviation::measure(subject_.read(name), reference_.read(name), start, rounding);
    finding.tolerance = type.is_float() ? options_.tolerance : 0;
    return finding;
  }

  Module& module_;
  Executor& subject_;
  Executor& reference_;
  const ComparisonOptions& options_;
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
  return strf(
      "the {} differs in call {} of @{}: its relative error is {:.1e}, and {:g} is allowed\n"
      "  {} {:.9g}, and should be {:.9g}",
      what, call, entry, deviation.relative(), tolerance,
      index.empty() ? "it is" : strf("its worst element, [{}], is", join(index, ",")),
      deviation.worst_actual, deviation.worst_expected);
}

std::vector<Finding> compare_executors(Module& module, Executor& subject, Executor& reference,
                                       const ComparisonOptions& options) {
  return Comparer(module, subject, reference, options).run();
}

}  // namespace lmc
