#include "compiler/onnx/import/evaluator.h"

#include <algorithm>

#include "compiler/ops/array.h"
#include "compiler/ops/contraction.h"
#include "compiler/ops/ops.h"
#include "compiler/ops/scan.h"
#include "support/error.h"

namespace lmc::onnx {
namespace {

/// Tensors up to this size are always computed. The others share a budget.
constexpr int64_t kMaxListed = 64;
constexpr int64_t kBudget = int64_t{1} << 20;
/// Of nodes between a value and its base.
constexpr int kMaxOffsetDepth = 64;

using Operands = std::vector<const Elements*>;
/// For each element of one tensor, a row-major index into another.
using Places = std::vector<int64_t>;

/// Calls `finish` on the value and on those upstream that are not done, inputs first. A file may
/// chain any number of operators, so this does not recurse.
void visit_upstream(Value value, const auto& is_done, const auto& finish) {
  std::vector<std::pair<Value, bool>> pending{{value, false}};
  while (!pending.empty()) {
    const auto [next, is_ready] = pending.back();
    pending.pop_back();
    if (is_done(next)) continue;
    if (is_ready || next.node() == nullptr) {
      finish(next);
      continue;
    }
    pending.emplace_back(next, true);
    for (const Value input : inputs(*next.node())) pending.emplace_back(input, false);
  }
}

/// Also an empty tensor's extents are limited, so that no product of them overflows.
bool is_small(const Type& type) {
  double elements = 1;
  for (const Dim& dim : type.shape) {
    if (!dim.is_static() || dim.extent() < 0) return false;
    elements *= static_cast<double>(std::max<int64_t>(dim.extent(), 1));
  }
  return elements <= kBudget;
}

int64_t size_of(Value value) { return value.type().elements().extent(); }

/// Row-major, and 0 along an axis of 1, which may be broadcast.
Extents strides_of(const Shape& shape) {
  Extents strides(shape.size());
  int64_t stride = 1;
  for (size_t axis = shape.size(); axis-- > 0;) {
    strides[axis] = shape[axis] == 1 ? 0 : stride;
    stride *= shape[axis].extent();
  }
  return strides;
}

Places places_of(const Shape& shape, const Extents& strides, int64_t first = 0) {
  Places places{first};
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    Places longer;
    for (const int64_t place : places) {
      for (int64_t i = 0; i < shape[axis].extent(); ++i)
        longer.push_back(place + i * strides[axis]);
    }
    places = std::move(longer);
  }
  return places;
}

/// Where each element of a view lies in its operand.
std::optional<Places> places_of_view(const Node& node) {
  const Shape& shape = node.result().shape();
  Extents strides = strides_of(node.operand(0).shape());
  if (node.is(kReshape)) return places_of(shape, strides_of(shape));
  if (node.is(kBroadcast)) {
    strides.insert(strides.begin(), shape.size() - strides.size(), 0);
    return places_of(shape, strides);
  }
  if (node.is(kTranspose)) {
    Extents permuted;
    for (const int64_t axis : node.axes("permutation")) permuted.push_back(strides[axis]);
    return places_of(shape, permuted);
  }
  if (!node.is(kSlice) || !node.dim("start").is_static()) return std::nullopt;
  return places_of(shape, strides, node.integer("start") * strides[node.integer("axis")]);
}

/// Where each element that an indexing op reads or updates lies in its table.
std::optional<Places> indexed_places(const Node& node, const Elements& indices) {
  const Value table = node.operand(0);
  const int64_t extent = (node.is(kPick) ? table.shape().back() : table.shape().front()).extent();
  Places places;
  for (int64_t i = 0; i < std::ssize(indices); ++i) {
    const int64_t index = indices[i].numerator.number().value_or(-1);
    if (index < 0 || index >= extent) return std::nullopt;
    const int64_t width = node.is(kPick) ? 1 : size_of(table) / extent;
    const int64_t first = node.is(kPick) ? i * extent + index : index * width;
    for (int64_t column = 0; column < width; ++column) places.push_back(first + column);
  }
  return places;
}

std::optional<Elements> take(const Elements& from, const std::optional<Places>& places) {
  if (!places) return std::nullopt;
  Elements taken;
  for (const int64_t place : *places) taken.push_back(from.at(place));
  return taken;
}

/// Combines each term with the total at its place.
std::optional<Elements> accumulate(const OpDef& op, DType dtype, Elements totals,
                                   const Elements& terms, const std::optional<Places>& places) {
  if (!places) return std::nullopt;
  for (size_t i = 0; i < terms.size(); ++i) {
    Element& total = totals.at(places->at(i));
    const std::optional<Element> next = apply(op, {total, terms[i]}, dtype, dtype);
    if (!next) return std::nullopt;
    total = *next;
  }
  return totals;
}

std::optional<Elements> map(const OpDef& op, const Operands& operands, DType from, DType to) {
  Elements results;
  Elements arguments(operands.size());
  for (size_t i = 0; i < operands.front()->size(); ++i) {
    for (size_t k = 0; k < operands.size(); ++k) arguments[k] = operands[k]->at(i);
    const std::optional<Element> result = apply(op, arguments, from, to);
    if (!result) return std::nullopt;
    results.push_back(*result);
  }
  return results;
}

Elements join_parts(const Node& node, const Operands& parts) {
  const Shape& shape = node.result().shape();
  const Shape outer(shape.begin(), shape.begin() + node.integer("axis"));
  const int64_t rows = Type{.shape = outer}.elements().extent();
  Elements whole;
  for (int64_t row = 0; row < rows; ++row) {
    for (const Elements* part : parts) {
      const int64_t width = std::ssize(*part) / rows;
      whole.insert(whole.end(), part->begin() + row * width, part->begin() + (row + 1) * width);
    }
  }
  return whole;
}

std::optional<Elements> reduce(const Node& node, const Elements& terms) {
  const DType dtype = node.result().dtype();
  const Shape& shape = node.operand(0).shape();
  Shape kept = shape;
  for (const int64_t axis : node.axes("axes")) kept[axis] = 1;
  Elements totals(size_of(node.result()));
  if (!node.is(kReduceSum)) {
    // An extreme starts from one of its terms, since no Integer is infinite.
    if (terms.empty()) return std::nullopt;
    totals = *take(terms, places_of(kept, strides_of(shape)));
  }
  return accumulate(*node.op().reduction.combine, dtype, totals, terms,
                    places_of(shape, strides_of(kept)));
}

std::optional<Elements> multiply(const Node& node, const Operands& operands) {
  const Contraction product = Contraction::of(node);
  const std::string letters = product.result + product.summed();
  Shape all = node.result().shape();
  for (const Dim& dim : product.a.extents(product.summed())) all.push_back(dim);
  const auto places = [&](const Factor& factor) {
    const Extents own = strides_of(factor.value.shape());
    Extents strides;
    for (const char c : letters) strides.push_back(factor.has(c) ? own[factor.letters.find(c)] : 0);
    return places_of(all, strides);
  };
  const Elements a = *take(*operands[0], places(product.a));
  const Elements b = *take(*operands[1], places(product.b));
  const DType dtype = node.result().dtype();
  const std::optional<Elements> terms = map(kMultiply, {&a, &b}, dtype, dtype);
  if (!terms) return std::nullopt;
  return accumulate(kAdd, dtype, Elements(size_of(node.result())), *terms,
                    places({node.result(), product.result}));
}

std::optional<Elements> compute_source(const Node& node, const Weights& weights) {
  const Type& type = node.result().type();
  Elements elements;
  if (node.is(kConstant)) {
    const Dim* extent = std::get_if<Dim>(&node.attributes.at("value"));
    return Elements(size_of(node.result()),
                    extent ? Element{*extent} : Element::of(node.exact("value"), type.dtype));
  }
  if (node.is(kArray)) {
    for (const Number x : elements_of(node)) elements.push_back(Element::of(x, type.dtype));
    return elements;
  }
  if (node.is(kIota)) {
    Extents strides(type.rank());
    strides[node.integer("axis")] = 1;
    for (const int64_t x : places_of(type.shape, strides)) {
      elements.push_back(Element::of(x, type.dtype));
    }
    return elements;
  }
  if (!node.is(kLoad)) return std::nullopt;
  const TensorData& data = weights.at(node.text("global"));
  for (int64_t i = 0; i < data.size(); ++i) {
    elements.push_back(type.is_float() ? Element{.real = data.number(i)}
                                       : Element{data.integer(i)});
  }
  return elements;
}

}  // namespace

bool may_decide_shapes(const Type& type) {
  return !type.is_float() && type.rank() <= 1 && is_small(type) &&
         type.elements().extent() <= kMaxListed;
}

const Elements* Evaluator::elements(Value value) {
  if (!is_foldable(value)) return nullptr;
  const auto is_done = [this](Value each) { return settled_.contains(each); };
  visit_upstream(value, is_done, [this](Value each) {
    if (each.node() != nullptr) return settle(*each.node());
    Elements& elements = settled_[each].emplace();
    for (int64_t i = 0; i < size_of(each); ++i) elements.push_back({Integer::element(each, i)});
  });
  return find(value);
}

std::optional<Integers> Evaluator::integers(Value value) {
  const Elements* known = elements(value);
  if (known == nullptr) return std::nullopt;
  Integers integers;
  for (const Element& element : *known) {
    const std::optional<Integer> whole = element.whole();
    if (!whole) return std::nullopt;
    integers.push_back(*whole);
  }
  return integers;
}

std::optional<Integer> Evaluator::integer(Value value) {
  const std::optional<Integers> all = value.type().elements() == 1 ? integers(value) : std::nullopt;
  return all ? std::optional(all->front()) : std::nullopt;
}

Evaluator::Offset Evaluator::as_offset(Value value) {
  if (const std::optional<Integer> known = integer(value)) return {{}, *known};
  Integer by = 0;
  for (int depth = 0; depth < kMaxOffsetDepth && value.node() != nullptr; ++depth) {
    const Node& node = *value.node();
    const bool keeps_integer = node.is(kCast) && !node.operand(0).type().is_float() &&
                               value.dtype() != DType::kBool && !is_short_float(value.dtype());
    if (node.is(kReshape) || node.is(kBroadcast) || keeps_integer) {
      value = node.operand(0);
      continue;
    }
    if (!node.is(kAdd) && !node.is(kSubtract)) break;
    const std::optional<Integer> first = node.is(kAdd) ? integer(node.operand(0)) : std::nullopt;
    const std::optional<Integer> known = first ? first : integer(node.operand(1));
    if (!known) break;
    by = node.is(kAdd) ? by + *known : by - *known;
    value = node.operand(first ? 1 : 0);
  }
  return {value, by};
}

// This is asked first, so that no weight is computed only to meet an input.
bool Evaluator::is_foldable(Value value) {
  const auto is_done = [this](Value each) { return foldable_.contains(each); };
  visit_upstream(value, is_done, [this](Value each) {
    const Node* node = each.node();
    if (node == nullptr) {
      foldable_[each] = each.region()->owner == nullptr && may_decide_shapes(each.type());
      return;
    }
    const bool is_state = node->is(kLoad) && !weights_.contains(node->text("global"));
    const bool follows = std::ranges::all_of(inputs(*node), [&](Value x) { return foldable_[x]; });
    for (const Value result : node->results()) {
      foldable_[result] = follows && !is_state && is_small(result.type());
    }
  });
  return foldable_.at(value);
}

void Evaluator::settle(const Node& node) {
  for (const Value result : node.results()) settled_[result].reset();
  const auto is_affordable = [this](Value x) {
    return is_small(x.type()) && spend(x.type().elements());
  };
  const auto is_known = [this](Value x) { return find(x) != nullptr; };
  if (!std::ranges::all_of(node.operands, is_known)) return;
  if (!std::ranges::all_of(node.results(), is_affordable)) return;
  try {
    if (!node.is(kScan)) {
      settled_[node.result()] = compute(node);
    } else if (const std::optional<std::vector<Elements>> results = compute_scan(node)) {
      for (const Value result : node.results()) settled_[result] = results->at(result.index());
    }
  } catch (const Error&) {
    return;  // An integer overflowed or was divided by 0, and that is left to the kernels.
  }
}

std::optional<Elements> Evaluator::compute(const Node& node) {
  Operands operands;
  for (const Value operand : node.operands) operands.push_back(find(operand));
  const DType dtype = node.result().dtype();
  if (operands.empty()) return compute_source(node, weights_);
  if (node.op().is_elementwise()) {
    return map(node.op(), operands, node.operands.back().dtype(), dtype);
  }
  if (node.op().kind == OpKind::kView) return take(*operands[0], places_of_view(node));
  if (node.is(kConcat)) return join_parts(node, operands);
  if (node.is(kGather) || node.is(kPick)) {
    return take(*operands[0], indexed_places(node, *operands[1]));
  }
  if (node.op().kind == OpKind::kReduction && spend(node.operand(0).type().elements())) {
    return reduce(node, *operands[0]);
  }
  if (node.is(kScatterAdd) && spend(node.operand(2).type().elements())) {
    return accumulate(kAdd, dtype, *operands[0], *operands[2], indexed_places(node, *operands[1]));
  }
  if (node.is(kContract) && spend(Contraction::of(node).multiplies())) {
    return multiply(node, operands);
  }
  return std::nullopt;
}

std::optional<std::vector<Elements>> Evaluator::compute_scan(const Node& node) {
  const Region& body = *node.body;
  const size_t carries = node.integer("carries");
  const Dim steps = node.dim("steps");
  if (!steps.is_static() || !spend(steps)) return std::nullopt;
  std::vector<Elements> results;
  for (const Value result : node.results()) {
    const size_t i = result.index();
    results.push_back(i < carries ? *find(node.operand(i)) : Elements(size_of(result)));
  }
  // Besides what its nodes spend.
  int64_t step_cost = 1 + std::ssize(body.nodes);
  for (const Value argument : body.arguments()) step_cost += 1 + size_of(argument);
  for (int64_t step = 0; step < steps.extent(); ++step) {
    const int64_t time = node.integer("reverse") != 0 ? steps.extent() - 1 - step : step;
    for (const Value argument : body.arguments()) {
      const size_t i = argument.index();
      const int64_t size = size_of(argument);
      const auto first =
          i < carries ? results[i].cbegin() : find(node.operand(i))->begin() + time * size;
      settled_[argument] = Elements(first, first + size);
    }
    ++open_scans_;
    const bool is_afforded = spend(step_cost);
    for (const Node& inner : body.nodes) settle(inner);
    --open_scans_;
    for (size_t i = 0; i < results.size(); ++i) {
      const Elements* yielded = find(body.yields[i]);
      if (yielded == nullptr || !is_afforded) return std::nullopt;
      const int64_t first = i < carries ? 0 : time * std::ssize(*yielded);
      std::ranges::copy(*yielded, results[i].begin() + first);
    }
  }
  return results;
}

const Elements* Evaluator::find(Value value) const {
  const auto found = settled_.find(value);
  return found != settled_.end() && found->second ? &*found->second : nullptr;
}

bool Evaluator::spend(const Dim& elements) {
  if (elements.extent() <= kMaxListed && open_scans_ == 0) return true;
  if (elements.extent() > kBudget - spent_) return false;
  spent_ += elements.extent();
  return true;
}

}  // namespace lmc::onnx
