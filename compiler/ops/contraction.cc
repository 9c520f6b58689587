#include "compiler/ops/contraction.h"

#include <algorithm>
#include <set>

#include "compiler/ir/rewrite.h"
#include "compiler/ops/checks.h"
#include "compiler/ops/ops.h"
#include "compiler/ops/runs.h"

namespace lmc {
namespace {

constexpr std::string_view kAlphabet = "abcdefghijklmnopqrstuvwxyz";
constexpr char kRunsLetter = '#';

bool contains(std::string_view letters, char letter) {
  return letters.find(letter) != std::string_view::npos;
}

std::string only(std::string letters, const auto& is_wanted) {
  std::erase_if(letters, [&](char letter) { return !is_wanted(letter); });
  return letters;
}

Shape shape_of(const Contraction& c, std::string_view letters) {
  Shape shape;
  for (const char letter : letters)
    shape.push_back((c.a.has(letter) ? c.a : c.b).extents({&letter, 1}).front());
  return shape;
}

/// Letters are given out in order, so that equal contractions have equal attributes.
std::string subscripts_of(const Contraction& c) {
  const std::string all = c.a.letters + only(c.b.letters, [&](char x) { return !c.a.has(x); });
  const auto renamed = [&](std::string letters) {
    for (char& letter : letters) letter = kAlphabet.at(all.find(letter));
    return letters;
  };
  return strf("{},{}->{}", renamed(c.a.letters), renamed(c.b.letters), renamed(c.result));
}

void check_letters(const Node& node, const Contraction& c) {
  const std::string all = c.a.letters + c.b.letters + c.result;
  const auto is_sound = [&](const std::string& letters) {
    return std::set(letters.begin(), letters.end()).size() == letters.size() &&
           std::ranges::all_of(letters, [&](char letter) {
             return contains(kAlphabet, letter) && std::ranges::count(all, letter) > 1;
           });
  };
  if (std::ssize(c.a.letters) != c.a.value.rank() || std::ssize(c.b.letters) != c.b.value.rank() ||
      !is_sound(c.a.letters) || !is_sound(c.b.letters) || !is_sound(c.result)) {
    reject(node,
           "'{}' must have a small letter for each axis of {} and {}, each letter in two or three "
           "of its terms, and once in each",
           node.text("subscripts"), describe(c.a.value), describe(c.b.value));
  }
}

Types infer_contraction(const Node& node) {
  require_operands(node, 2);
  const Value a = node.operand(0);
  const Value b = node.operand(1);
  require_same_dtype(node, a, b);
  require_float(node, a);
  if (!node.has("subscripts")) {
    if (a.rank() == 0 || b.rank() != 2 || a.shape().back() != b.shape()[0]) {
      reject(node, "cannot multiply {} by {}: the shapes must be [...,k] and [k,n]", describe(a),
             describe(b));
    }
    const DType dtype = node.notes.is_narrow ? a.dtype() : computed_in(a.dtype());
    return {{dtype, joined(without_last(a.shape()), {b.shape()[1]})}};
  }
  const Contraction c = Contraction::of(node);
  check_letters(node, c);
  if (const std::string shared = c.batch() + c.summed(); c.a.extents(shared) != c.b.extents(shared))
    reject(node, "{} and {} differ along '{}'", describe(a), describe(b), shared);
  return {{computed_in(a.dtype()), shape_of(c, c.result)}};
}

// Each operand's gradient contracts the result's with the other operand.
Values contraction_gradient(const Node& node, const Values& result_gradients) {
  const auto [a, b, result] = Contraction::of(node);
  const DType dtype = a.value.dtype();
  const Factor dy{cast(result_gradients[0], dtype), result};
  const Value da = contract({dy, b, a.letters});
  const Value db = contract({a, dy, b.letters});
  return {cast(da, dtype), cast(db, dtype)};
}

AxisMap contraction_axes(const Node& node, size_t operand) {
  const Contraction c = Contraction::of(node);
  AxisMap map;
  for (const char letter : (operand == 0 ? c.a : c.b).letters) {
    map.push_back(contains(c.result, letter)
                      ? AxisUse::kept(static_cast<int64_t>(c.result.find(letter)))
                      : AxisUse{AxisUse::Kind::kReduced});
  }
  return map;
}

// The runs are more rows of the operand that varies, or a batch axis if both do.
Value contract_all(const Runs& runs) {
  Contraction c = Contraction::of(runs.node);
  c.a.value = runs.operands[0];
  c.b.value = runs.operands[1];
  if (runs.varies(1)) c.b = c.b.stacked(runs.stacked(1));
  if (runs.varies(0) || !runs.varies(1)) c.a = c.a.stacked(runs.stacked(0));
  c.result.insert(0, 1, kRunsLetter);
  return contract(c);
}

/// [batch..., outer, inner] from a factor's axes. Where the inner ones come first in memory it is a
/// transpose, which a library reads as it lies.
Value as_matrices(const Factor& x, const std::string& batch, const std::string& outer,
                  const std::string& inner) {
  const Shape leading = batch.empty() ? Shape{} : Shape{x.elements(batch)};
  const auto merged = [&](const std::string& first, const std::string& second) {
    return reshape(x.as(batch + first + second),
                   joined(leading, {x.elements(first), x.elements(second)}));
  };
  if (outer.empty() || !contains(outer, x.letters.back())) return merged(outer, inner);
  return transpose(merged(inner, outer), batch.empty() ? Axes{1, 0} : Axes{0, 2, 1});
}

/// The operand with the result's first axis goes on the left, which most often saves a transpose.
Contraction oriented(Contraction c) {
  const std::string free = only(c.result, [&](char x) { return c.a.has(x) != c.b.has(x); });
  if (!c.rows().empty() && c.b.has(free.front())) std::swap(c.a, c.b);
  return c;
}

Value in_result_order(const Contraction& c, Value product) {
  const std::string letters = c.batch() + c.rows() + c.columns();
  return Factor{reshape(product, shape_of(c, letters)), letters}.as(c.result);
}

Value as_matmul(const Contraction& c) {
  const std::string rows = c.rows();
  const std::string summed = c.summed();
  // A matmul's rows may have any axes, so they are merged only under a transpose.
  const Value a = c.a.letters.starts_with(summed) && !rows.empty()
                      ? as_matrices(c.a, "", rows, summed)
                      : reshape(c.a.as(rows + summed), joined(c.a.extents(rows), {c.depth()}));
  const Value b = as_matrices(c.b, "", summed, c.columns());
  return in_result_order(c, create(kContract, {a, b}).result());
}

}  // namespace

const RegisteredOp kContract({
    .name = "contract",
    .plain_name = "matmul",
    .kind = OpKind::kContraction,
    .infer = infer_contraction,
    .gradient = contraction_gradient,
    .axes = contraction_axes,
    .run_all = contract_all,
    .linear = Linear::kInEach,
});

Shape Factor::extents(std::string_view some) const {
  Shape shape;
  for (const char letter : some) shape.push_back(value.shape().at(letters.find(letter)));
  return shape;
}

Dim Factor::elements(std::string_view some) const {
  return Type{.shape = extents(some)}.elements();
}

Value Factor::as(std::string_view order) const {
  Axes permutation;
  for (const char letter : order) permutation.push_back(static_cast<int64_t>(letters.find(letter)));
  return transpose(value, permutation);
}

Factor Factor::stacked(Value runs) const { return {runs, kRunsLetter + letters}; }

Contraction Contraction::of(const Node& node) {
  const Value a = node.operand(0);
  const Value b = node.operand(1);
  if (!node.has("subscripts")) {
    const std::string rows(kAlphabet.substr(2, a.rank() - 1));
    return {{a, rows + "a"}, {b, "ab"}, rows + "b"};
  }
  const std::string& text = node.text("subscripts");
  const size_t comma = text.find(',');
  const size_t arrow = text.find("->");
  if (arrow == std::string::npos || comma > arrow)
    reject(node, "'{}' is not of the form 'ik,kj->ij'", text);
  return {{a, text.substr(0, comma)},
          {b, text.substr(comma + 1, arrow - comma - 1)},
          text.substr(arrow + 2)};
}

std::string Contraction::batch() const {
  return only(result, [this](char letter) { return a.has(letter) && b.has(letter); });
}

std::string Contraction::summed() const {
  return only(a.letters, [this](char letter) { return !contains(result, letter); });
}

std::string Contraction::rows() const {
  return only(a.letters, [this](char letter) { return !b.has(letter); });
}

std::string Contraction::columns() const {
  return only(b.letters, [this](char letter) { return !a.has(letter); });
}

Value contract(const Contraction& contraction) {
  if (!contraction.a.value.type().is_float()) return as_sum(contraction);
  const Contraction c = oriented(contraction);
  if (c.batch().empty() && !c.summed().empty() && !c.columns().empty()) return as_matmul(c);
  return create(kContract, {c.a.value, c.b.value}, {{"subscripts", subscripts_of(c)}}).result();
}

Value as_sum(const Contraction& c) {
  // The larger operand keeps the order of its axes, so that the sum reads it as it lies.
  const bool is_a_larger = c.columns().size() <= c.rows().size();
  const std::string all = is_a_larger ? c.a.letters + c.columns() : c.b.letters + c.rows();
  const auto spread = [&](const Factor& x) {
    Shape shape;
    for (const char letter : all) shape.push_back(x.has(letter) ? x.elements({&letter, 1}) : 1);
    const Value ordered = x.as(only(all, [&](char letter) { return x.has(letter); }));
    return widened(reshape(ordered, shape));
  };
  Axes summed;
  for (const char letter : c.summed()) summed.push_back(static_cast<int64_t>(all.find(letter)));
  const Value a = spread(c.a);
  return Factor{sum(a * spread(c.b), summed),
                only(all, [&](char letter) { return contains(c.result, letter); })}
      .as(c.result);
}

Value as_batched_matmul(const Contraction& contraction) {
  const Contraction c = oriented(contraction);
  if (c.batch().empty()) return as_matmul(c);
  const Value a = as_matrices(c.a, c.batch(), c.rows(), c.summed());
  const Value b = as_matrices(c.b, c.batch(), c.summed(), c.columns());
  return in_result_order(c, contract({{a, "bik"}, {b, "bkj"}, "bij"}));
}

bool is_matmul(const Node& node) { return node.is(kContract) && !node.has("subscripts"); }

bool is_batched(const Node& node) {
  return node.is(kContract) && !Contraction::of(node).batch().empty();
}

Node* matmul_of(Value value) {
  return value.node() && is_matmul(*value.node()) ? value.node() : nullptr;
}

}  // namespace lmc
