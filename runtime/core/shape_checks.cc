#include "runtime/core/shape_checks.h"

#include <algorithm>

#include "runtime/core/dtype.h"
#include "support/error.h"

namespace lmc::runtime {
namespace {

int64_t read_integer(Device& device, const Tensor& scalar) {
  int64_t stored = 0;
  device.read(scalar.range, &stored);
  int64_t number = 0;
  convert(&stored, scalar.dtype, &number, LMC_I64, 1);
  return number;
}

std::string input_names(const Plan& plan, const Entry& entry) {
  std::vector<std::string> names;
  for (const uint32_t input : entry.inputs) names.push_back(strf("'{}'", plan.tensors[input].name));
  return join(names, ", ");
}

}  // namespace

ShapeChecks::ShapeChecks(const Plan& plan, Device& device) : plan_(plan), device_(device) {
  for (const Entry& entry : plan.entries) {
    const auto function = std::ranges::find(plan.entries, entry.name + ".dimensions", &Entry::name);
    if (function == plan.entries.end() || function->inputs.empty()) continue;
    checks_.push_back({&entry, &*function, {function->name, function->commands, function->inputs}});
    device.adopt(checks_.back().commands);
  }
}

void ShapeChecks::check(const Entry& entry, BoundViews& views) const {
  const auto found = std::ranges::find(checks_, &entry, &Check::entry);
  if (found == checks_.end()) return;
  views.call(found->commands, [this](const Entry& commands) { device_.run(commands); });
  // Where a condition fails, the dimensions mean nothing.
  for (const bool is_condition : {true, false}) {
    for (const uint32_t index : found->function->outputs) {
      const Tensor& output = plan_.tensors[index];
      if ((output.dtype == LMC_BOOL) == is_condition) require_suited(*found, output);
    }
  }
}

void ShapeChecks::require_suited(const Check& check, const Tensor& output) const {
  const auto dimension = plan_.dimensions.find(output.name);
  const bool is_condition = output.dtype == LMC_BOOL;
  if (!output.shape.empty() || is_float(output.dtype) ||
      (!is_condition && dimension == plan_.dimensions.end())) {
    throw Error("@{} gives '{}', which is neither a dimension nor a condition",
                check.function->name, output.name);
  }
  const int64_t found = read_integer(device_, output);
  if (is_condition && found == 0) {
    throw Error("the values of {} break a condition of @{}: {}",
                input_names(plan_, *check.function), check.entry->name, output.name);
  }
  if (is_condition || found == dimension->second) return;
  throw Error(
      "the values of {0} make {1}={2} in @{3}, but the plan has {1}={4}\n"
      "  to fix: give values that suit the plan, or compile the model with --dim {1}={2}",
      input_names(plan_, *check.function), output.name, found, check.entry->name,
      dimension->second);
}

}  // namespace lmc::runtime
