#include "compiler/builder/places.h"

#include <algorithm>
#include <iterator>

#include "compiler/ops/custom_gradient.h"
#include "compiler/ops/ops.h"
#include "compiler/ops/scan.h"

namespace lmc {
namespace {

std::pair<std::vector<std::string>, int64_t> leading_term(const Dim& dim) {
  if (dim.is_static()) return {{}, dim.constant()};
  return *std::ranges::max_element(
      dim.terms(), {}, [](const auto& term) { return std::pair(term.first.size(), term.first); });
}

/// a / b, if that is whole whatever the dimensions are.
std::optional<Dim> quotient(Dim a, const Dim& b) {
  const auto [symbols, coefficient] = leading_term(b);
  Dim result = 0;
  while (a != 0) {
    const auto [own, multiple] = leading_term(a);
    if (coefficient == 0 || multiple % coefficient != 0 || !std::ranges::includes(own, symbols)) {
      return std::nullopt;
    }
    std::vector<std::string> rest;
    std::ranges::set_difference(own, symbols, std::back_inserter(rest));
    const Dim term = Dim::product(multiple / coefficient, rest);
    result = result + term;
    a = a - term * b;
  }
  return result;
}

/// The product of the first so many extents.
Dim elements_before(const Shape& shape, size_t axis) {
  return Type{.shape = {shape.begin(), shape.begin() + static_cast<int64_t>(axis)}}.elements();
}

}  // namespace

const Node* Places::follow(Node& node) {
  if (node.is(kScan)) return follow_scan(node);
  // Its other operands make only its gradient.
  const size_t count = node.is(kCustomGradient) ? 1 : node.operands.size();
  for (size_t i = 0; i < count; ++i) {
    const Value x = node.operand(i);
    if (!are_in(x)) continue;
    if (node.results().size() != 1) return &node;
    const Value result = node.result();
    if (!place(result,
               node.is(kReshape) ? before_.at(x) : moved(x, axis_map(node, i), result.shape()))) {
      return &node;
    }
  }
  return nullptr;
}

Value Places::spread(Value flags, Value like) const {
  const auto [first, last] = span_of(like);
  const Dim& before = before_.at(like);
  Shape shape(like.rank(), 1);
  for (size_t axis = first; axis < last; ++axis) shape[axis] = like.shape()[axis];
  if (Type{.shape = shape}.elements() == count_) return reshape(flags, shape);
  const Shape parts{quotient(before, elements_before(like.shape(), first)).value(), count_,
                    quotient(elements_before(like.shape(), last), before * count_).value()};
  return reshape(broadcast(reshape(flags, {1, count_, 1}), parts), shape);
}

Places::Span Places::span_of(Value value) const {
  const Shape& shape = value.shape();
  const Dim& before = before_.at(value);
  Span span{0, 0};
  while (span.first < shape.size() && quotient(before, elements_before(shape, span.first + 1))) {
    span.last = ++span.first;
  }
  while (span.last < shape.size() &&
         !quotient(elements_before(shape, span.last), before * count_)) {
    ++span.last;
  }
  return span;
}

std::optional<Dim> Places::moved(Value x, const AxisMap& axes, const Shape& shape) const {
  const auto [first, last] = span_of(x);
  if (first == last) return 1;  // There is only one place.
  for (size_t axis = first; axis < last; ++axis) {
    if (!axes[axis].to || (axis > first && axes[axis - 1].to != *axes[axis].to - 1)) {
      return std::nullopt;
    }
  }
  return elements_before(shape, axes[first].to.value()) *
         quotient(before_.at(x), elements_before(x.shape(), first)).value();
}

bool Places::place(Value value, const std::optional<Dim>& before) {
  return before && before_.try_emplace(value, *before).first->second == *before;
}

/// Into or out of a scan's body, where the axis of the steps comes or goes.
bool Places::pass(Value from, Value to, int64_t shift) {
  AxisMap axes = keep_axes_from(shift, from);
  if (shift < 0) axes.front() = {};
  return !are_in(from) || place(to, moved(from, axes, to.shape()));
}

const Node* Places::follow_scan(Node& node) {
  const Scan scan(node);
  bool holds = true;
  for (size_t i = 0; i < scan.sequence_count(); ++i) {
    holds &= pass(scan.sequence(i), scan.slice(i), -1);
  }
  // A carry may get the places only from an earlier step.
  size_t known = 0;
  do {
    known = before_.size();
    for (size_t i = 0; i < scan.carry_count(); ++i) {
      holds &= pass(scan.initial(i), scan.carry(i), 0) && pass(scan.next(i), scan.carry(i), 0) &&
               pass(scan.carry(i), scan.final(i), 0);
    }
    for (Node& inner : scan.body().nodes) {
      if (const Node* culprit = follow(inner)) return culprit;
    }
  } while (before_.size() != known);
  for (size_t i = 0; i < scan.emit_count(); ++i) holds &= pass(scan.emit(i), scan.stacked(i), 1);
  return holds ? nullptr : &node;
}

}  // namespace lmc
