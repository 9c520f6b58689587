#include "tools/check/sensitivity.h"

#include <algorithm>
#include <cmath>

#include "compiler/ir/division.h"
#include "compiler/ir/rewrite.h"
#include "compiler/ops/scan.h"
#include "support/arithmetic.h"
#include "support/format.h"
#include "tools/reference/samples.h"

namespace lmc {
namespace {

/// A right plan is usually within the first of these times the sensitivity. Only chance decides how
/// much of a rounding error grows, so it takes the second to call a plan wrong.
constexpr double kUsualRatio = 3;
constexpr double kDamningRatio = 20;
/// Past either of these, agreement would say little.
constexpr double kMostTolerances = 10;
constexpr double kMostError = 0.1;

constexpr int64_t kShortening = 4;
/// With one step, no carry would reach another.
constexpr int64_t kFewestSteps = 2;

bool shorten(Bindings& dimensions) {
  const Bindings before = dimensions;
  for (auto& [name, extent] : dimensions) {
    if (extent > kFewestSteps) extent = std::max(ceil_div(extent, kShortening), kFewestSteps);
  }
  return dimensions != before;
}

}  // namespace

double allowed_error(double tolerance, double sensitivity) {
  const double explained = kUsualRatio * sensitivity;
  const bool says_enough = explained <= std::min(kMostTolerances * tolerance, kMostError);
  return says_enough ? std::max(tolerance, explained) : tolerance;
}

Verdict judge(double error, double tolerance, double sensitivity) {
  if (!std::isfinite(error)) return Verdict::kDiffers;
  if (error <= allowed_error(tolerance, sensitivity)) return Verdict::kAgrees;
  return error <= kDamningRatio * sensitivity ? Verdict::kInconclusive : Verdict::kDiffers;
}

// The narrow types round only the operands of products. The others round after every op.
double rounding_noise(Precision precision) {
  switch (precision) {
    case Precision::kF64:
      return 0x1p-51;
    case Precision::kF32:
      return 0x1p-22;
    case Precision::kTF32:
    case Precision::kF16:
      return 0x1p-11;
    case Precision::kInt8:
      return 0x1p-7;
    case Precision::kBF16:
      break;
  }
  return 0x1p-8;
}

Perturbed::Perturbed(const Module& module, Executor& exact, double noise, int draw)
    : exact_(exact), noise_(noise), draw_(draw) {
  for (const Global& global : module.globals) {
    if (global.type.is_float()) errors_[global.name];
  }
  for (const Function& function : module.functions) {
    for (Value input : function.body.arguments()) {
      if (input.type().is_float()) errors_[input.name()];
    }
  }
}

// The errors are random, since true rounding would leave a weight of 1, or any f32 weight in f32,
// as it is.
void Perturbed::write(const std::string& tensor, const Elements& elements) {
  if (!errors_.contains(tensor)) return exact_.write(tensor, elements);
  Elements& errors = errors_[tensor];
  errors = sample_floats(strf("{} {}", draw_, tensor), std::ssize(elements), -1, 1);
  for (size_t i = 0; i < errors.size(); ++i) {
    errors[i] *= std::isfinite(elements[i]) ? noise_ * elements[i] : 0;
  }
  exact_.write(tensor, difference(elements, errors));
}

Elements Perturbed::read(const std::string& tensor) {
  Elements elements = exact_.read(tensor);
  if (const auto errors = errors_.find(tensor); errors != errors_.end()) {
    std::ranges::transform(elements, errors->second, elements.begin(), std::plus());
  }
  return elements;
}

Bindings step_dimensions(Module& module) {
  Bindings found;
  for (Function& function : module.functions) {
    walk(function.body, [&](const Node& node) {
      if (!node.is(kScan)) return;
      for (const std::string& name : dimensions_in(node.dim("steps")))
        found[name] = module.dimensions.at(name);
    });
  }
  for (const Global& global : module.globals) {
    if (global.kind != Global::Kind::kParameter) continue;
    for (const std::string& name : dimensions_in(global.type.elements())) found.erase(name);
  }
  return found;
}

Verdict judge_over_fewer_steps(Module& module,
                               const std::function<Verdict(const Bindings& fewer)>& attempt) {
  Bindings fewer = step_dimensions(module);
  Verdict verdict = attempt({});
  while (verdict == Verdict::kInconclusive && shorten(fewer)) verdict = attempt(fewer);
  return verdict;
}

}  // namespace lmc
