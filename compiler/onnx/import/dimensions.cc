#include "compiler/onnx/import/dimensions.h"

#include <algorithm>
#include <cmath>

#include "compiler/ir/division.h"
#include "compiler/ir/rewrite.h"
#include "compiler/onnx/import/safe_names.h"
#include "compiler/ops/ops.h"
#include "support/digest.h"
#include "support/error.h"

namespace lmc::onnx {
namespace {

constexpr int64_t kUsualExtent = 32;
/// What an input's element is taken to be, for the defaults alone.
constexpr double kUsualElement = 1;
constexpr double kMaxUsualExtent = 1 << 24;

Value apply_op(const OpDef& op, Values operands) {
  if (&op == &kSelect) operands[0] = cast(operands[0], DType::kBool);
  const Value result = create(op, std::move(operands)).result();
  return cast(&op == &kDivide ? cast(result, DType::kI64) : result, DType::kF64);
}

/// Divides out the input axes that every term has. None is 0, so the roots stay the same.
Dim without_common_axes(Dim dim) {
  if (dim.is_static()) return dim;
  const std::vector<std::string> candidates = dim.terms().begin()->first;
  for (const std::string& symbol : candidates) {
    const Integer quotient = Integer(dim) / Dim::symbol(symbol);
    if (!may_be_zero(symbol) && quotient.polynomial()) dim = *quotient.polynomial();
  }
  return dim;
}

}  // namespace

Dim Dimensions::of_input(const std::string& name) {
  if (const auto found = input_axes_.find(name); found != input_axes_.end()) return found->second;
  const std::string symbol = names_.claim(to_identifier(name));
  const std::optional<Dim> solved = solution(symbol, symbol);
  return input_axes_[name] = solved ? *solved : declare(symbol, kUsualExtent);
}

Dim Dimensions::extent(const Integer& integer, std::string_view hint) {
  if (integer.polynomial()) return with_solutions(*integer.polynomial());
  const InsertionPoint inside(function().body);
  const Computed computed = compute(integer);
  if (const auto found = extents_.find(computed.value); found != extents_.end()) {
    return found->second;
  }
  const std::string symbol = names_.claim(to_identifier(strf("{}{}", kComputedPrefix, hint)));
  if (const std::optional<Dim> solved = solution(symbol, computed.fingerprint)) {
    check(equal(integer, *solved), strf("{}_must_be_{}", symbol, *solved));
    return extents_[computed.value] = *solved;
  }
  give(symbol, cast(computed.value, DType::kI64));
  const double usual = computed.usual > 0 ? std::min(computed.usual, kMaxUsualExtent) : 0;
  return extents_[computed.value] = declare(symbol, static_cast<int64_t>(usual), computed);
}

void Dimensions::make_room(const Dim& extent) {
  for (int64_t least = kUsualExtent; extent.evaluate(module_.dimensions) < 1; least *= 2) {
    if (least > kMaxUsualExtent) throw Error("its extent {} is never positive", extent);
    for (const std::string& name : dimensions_in(extent))
      module_.dimensions[name] = std::max(module_.dimensions[name], least);
  }
}

void Dimensions::check(const Integer& condition, std::string_view name) {
  const InsertionPoint inside(function().body);
  give(names_.claim(to_safe_name(name)), cast(compute(condition).value, DType::kBool));
}

// Only the latest dimension is solved for, so that no equation leads back to itself.
void Dimensions::unify(const Dim& a, const Dim& b) const {
  const Dim difference = without_common_axes(a - b);
  std::vector<std::string> mentions;
  for (const auto& [symbols, coefficient] : difference.terms()) {
    mentions.insert(mentions.end(), symbols.begin(), symbols.end());
  }
  if (mentions.empty()) return;
  const std::string latest =
      std::ranges::max(mentions, {}, [this](const std::string& name) { return order_of(name); });
  const auto term = difference.terms().find({latest});
  if (term == difference.terms().end() || std::ranges::count(mentions, latest) > 1) return;
  const Dim rest = Dim::product(term->second, {latest}) - difference;
  const Integer value = Integer(rest) / term->second;
  if (!value.polynomial() || *value.polynomial() * term->second != rest) {
    // A decoder undoes a stride, and meets what came before it: 2*floor_div(t,2) must be t.
    const Dim sign = term->second < 0 ? -1 : 1;
    const std::string multiple = to_string(Dim::product(term->second, {latest}) * sign);
    if (!Quotient::of(latest) || solution(multiple, fingerprint(latest))) return;
    throw Equation{multiple, rest * sign, premise(fingerprint(latest), rest * sign)};
  }
  // A model must be sound under its defaults, too.
  if (value.polynomial()->evaluate(module_.dimensions) < 0) return;
  throw Equation{latest, *value.polynomial(), premise(fingerprint(latest), *value.polynomial())};
}

void Dimensions::finish(const std::string& name) {
  if (function().output_names.empty()) return;
  function().name = name;
  module_.functions.splice(module_.functions.end(), function_);
}

// A later equation may have solved for one of its dimensions, or passed a name on to another
// formula. It is then dropped, and will be found again.
std::optional<Dim> Dimensions::solution(const std::string& name, const std::string& own) const {
  const auto found = equations_.find(name);
  if (found == equations_.end()) return std::nullopt;
  const Equation& equation = found->second;
  if (premise(own, equation.value) != equation.premise) return std::nullopt;
  return equation.value;
}

Dim Dimensions::with_solutions(const Dim& polynomial) {
  const auto solve = [this](const std::string& symbol, int64_t multiple) -> std::optional<Dim> {
    if (!Quotient::of(symbol)) return std::nullopt;
    const Dim own = Dim::product(multiple, {symbol});
    std::optional<Dim> solved = solution(to_string(own), fingerprint(symbol));
    if (solved && solved_quotients_.insert(to_string(own)).second) {
      check(equal(Integer(own), *solved), strf("{}_must_be_{}", own, *solved));
      agree_by_default(*solved, own);
    }
    return solved;
  };
  Dim total = polynomial.constant();
  for (const auto& [symbols, coefficient] : polynomial.terms()) {
    const auto whole = symbols.size() == 1 ? solve(symbols[0], coefficient) : std::nullopt;
    Dim term = coefficient;
    for (const std::string& symbol : symbols)
      term = term * solve(symbol, 1).value_or(Dim::symbol(symbol));
    total = total + whole.value_or(term);
  }
  return total;
}

// A model must pass its checks under its defaults, too.
void Dimensions::agree_by_default(const Dim& solved, const Dim& quotient) {
  constexpr int64_t kMostTries = 256;
  const std::set<std::string> divided = dimensions_in(quotient);
  for (const std::string& name : dimensions_in(solved)) {
    if (!(solved - Dim::symbol(name)).is_static()) continue;
    Bindings trial = module_.dimensions;
    if (!divided.contains(name)) trial[name] += (quotient - solved).evaluate(trial);
    for (int64_t i = 0; i < kMostTries && trial[name] > 0; ++i, ++trial[name]) {
      if ((quotient - solved).evaluate(trial) != 0) continue;
      module_.dimensions = trial;
      return;
    }
  }
}

std::pair<size_t, size_t> Dimensions::order_of(const std::string& symbol) const {
  size_t latest = 0;
  for (const std::string& name : dimensions_in(Dim::symbol(symbol)))
    latest = std::max(latest, declared_.at(name).order);
  return {latest, symbol.size()};
}

std::string Dimensions::premise(std::string own, const Dim& value) const {
  for (const auto& [symbols, coefficient] : value.terms()) {
    for (const std::string& symbol : symbols) own += " " + fingerprint(symbol);
  }
  return own;
}

std::string Dimensions::fingerprint(const std::string& name) const {
  if (const auto quotient = Quotient::of(name)) return premise(name, quotient->dividend);
  const auto found = declared_.find(name);
  if (found == declared_.end()) return "";
  const std::optional<Computed>& computed = found->second.computed;
  return computed ? computed->fingerprint : name;
}

Dim Dimensions::declare(const std::string& name, int64_t usual, std::optional<Computed> computed) {
  module_.dimensions[name] = usual;
  declared_.emplace(name, Declared{declared_.size(), computed});
  return Dim::symbol(name);
}

void Dimensions::give(const std::string& name, Value value) {
  function().output_names.push_back(name);
  function().body.yields.push_back(value);
}

Dimensions::Computed Dimensions::compute(const Integer& integer) {
  const std::shared_ptr<const Formula>& formula = integer.formula();
  if (!formula) return compute(*integer.polynomial());
  if (const auto found = formulas_.find(formula); found != formulas_.end()) return found->second;
  if (formula->op == nullptr) {
    return formulas_[formula] = compute_element(formula->input, formula->index);
  }
  std::vector<Computed> operands;
  for (const Integer& operand : formula->operands) operands.push_back(compute(operand));
  return formulas_[formula] = apply(*formula->op, operands);
}

// Term by term, since the function runs before the dimensions that it gives are bound.
Dimensions::Computed Dimensions::compute(const Dim& polynomial) {
  Computed total = leaf(polynomial.constant());
  for (const auto& [symbols, coefficient] : polynomial.terms()) {
    Computed term = leaf(coefficient);
    for (const std::string& symbol : symbols)
      term = apply(kMultiply, {term, compute_symbol(symbol)});
    total = apply(kAdd, {total, term});
  }
  return total;
}

Dimensions::Computed Dimensions::compute_symbol(const std::string& symbol) {
  if (const std::optional<Quotient> quotient = Quotient::of(symbol))
    return apply(kDivide, {compute(quotient->dividend), leaf(quotient->divisor)});
  const std::optional<Computed>& computed = declared_.at(symbol).computed;
  return computed ? *computed : leaf(Dim::symbol(symbol));
}

Dimensions::Computed Dimensions::compute_element(Value input, int64_t index) {
  Value& argument = arguments_[input];
  if (!argument) argument = function().body.add_argument(input.type(), input.name());
  const Value list = reshape(argument, {argument.type().elements()});
  return {cast(reshape(slice(list, 0, index, 1), {}), DType::kF64), kUsualElement,
          digest(strf("{}[{}]", input.name(), index))};
}

Dimensions::Computed Dimensions::apply(const OpDef& op, const std::vector<Computed>& operands) {
  std::string recipe(op.name);
  Values values;
  std::vector<double> usual;
  for (const Computed& operand : operands) {
    recipe += " " + operand.fingerprint;
    values.push_back(operand.value);
    usual.push_back(operand.usual);
  }
  Computed& computed = by_recipe_[recipe];
  if (!computed.value) {
    computed = {apply_op(op, values), std::trunc(op.fold(usual)), digest(recipe)};
  }
  return computed;
}

Dimensions::Computed Dimensions::leaf(const Dim& dim) {
  const std::string recipe = to_string(dim);
  Computed& computed = by_recipe_[recipe];
  if (!computed.value) {
    computed = {extent_of(dim, DType::kF64), static_cast<double>(dim.evaluate(module_.dimensions)),
                digest(recipe)};
  }
  return computed;
}

}  // namespace lmc::onnx
