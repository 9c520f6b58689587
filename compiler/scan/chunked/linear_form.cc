#include "compiler/scan/chunked/linear_form.h"

#include <algorithm>
#include <functional>
#include <optional>
#include <ranges>

#include "compiler/analysis/constants.h"
#include "compiler/analysis/dataflow.h"
#include "compiler/ir/origin.h"
#include "compiler/ir/rewrite.h"
#include "compiler/ops/checks.h"
#include "compiler/ops/contraction.h"
#include "compiler/ops/ops.h"
#include "compiler/scan/strategy.h"

namespace lmc {
namespace {

using Outer = LinearForm::Outer;
using Row = LinearForm::Row;

// The chunks' work grows with the square of this.
constexpr size_t kMostOuters = 8;

/// Diag(decay) S and the outer products. A value that lacks the keys' axis is a single one.
struct Affine {
  Value decay;
  std::vector<Outer> outers;
  Value reached;  ///< as in LinearForm::Read
};

/// The step is linear, but the rest of the body needs more than reads.
struct NoRead : Unfit {
  using Unfit::Unfit;
};

bool varies_by_value(Value standard) { return standard.shape().back() != 1; }

bool is_all_zeros(Value x) {
  return is_zero(x) || (x.made_by(kBroadcast) && is_all_zeros(x.node()->operand(0)));
}

std::string name_of(Value carry) {
  return carry.name().empty() ? strf("its state {}", carry.type()) : to_string(carry);
}

std::string maker_of(Value x) { return x.node() ? as_written(*x.node()) : "the next value"; }

/// The node's op on other operands, which broadcast.
Value redo(const Node& node, Values operands, DType dtype) {
  Shape shape = operands[0].shape();
  for (const Value x : operands) {
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      if (shape[axis] == 1) shape[axis] = x.shape()[axis];
    }
  }
  for (Value& x : operands) x = broadcast(x, shape);
  return create(node.op(), operands, node.attributes, Type{dtype, shape}).result();
}

/// All that depends on the carry, in this step or through an earlier one.
ValueSet fed_by(Scan scan, size_t carry) {
  ValueSet fed{scan.carry(carry)};
  for (size_t known = 0; known != fed.size();) {
    known = fed.size();
    fed = with_dependents(std::move(fed), scan.body());
    for (size_t i = 0; i < scan.carry_count(); ++i) {
      if (fed.contains(scan.next(i))) fed.insert(scan.carry(i));
    }
  }
  return fed;
}

/// Leaves one spelling of outer products, and of products with a matrix like the state.
void expand_contractions(Scan scan, size_t carry) {
  ValueSet fed = fed_by(scan, carry);
  rewrite(scan.body(), [&](Node& node) -> std::optional<Values> {
    if (!node.is(kContract) || node.parent() != &scan.body()) return std::nullopt;
    const Contraction c = Contraction::of(node);
    const bool is_fed = fed.contains(node.result());
    const auto is_like_state = [&](Value x) {
      return fed.contains(x) && x.type().elements() == scan.carry(carry).type().elements();
    };
    if (c.depth() != 1 && std::ranges::none_of(node.operands, is_like_state)) return std::nullopt;
    const Value expanded = as_sum(c);
    if (is_fed) fed.insert(expanded);
    return Values{expanded};
  });
}

/// Follows the state through a step, for one choice of which axis has the keys.
class Algebra {
 public:
  Algebra(Scan scan, size_t carry, const StateAxes& axes)
      : scan_(scan),
        carry_(carry),
        axes_(axes),
        dtype_(computed_in(scan.carry(carry).dtype())),
        fed_(fed_by(scan, carry)),
        end_(scan.body()) {}

  LinearForm prove() {
    std::vector<const Node*> nodes;  // The body grows.
    for (const Node& node : scan_.body().nodes) nodes.push_back(&node);
    known_.emplace(scan_.carry(carry_), Known{axes_, {.decay = filled(1)}});
    for (const Node* node : nodes) follow(*node);

    const Value next = scan_.next(carry_);
    const std::optional<Affine> step = form_of(next, axes_);
    if (!step) {
      const Value cause = cause_of(next);
      if (!cause.node() && fed_.contains(cause))
        throw Unfit("{} feeds itself through another carry", name_of(state()));
      throw Unfit("{} is no decay, outer product or read of {}", maker_of(cause), name_of(state()));
    }
    LinearForm form{carry_, axes_, step->decay, step->outers};
    const Values& yields = scan_.body().yields;
    for (size_t i = 0; i < yields.size(); ++i) {
      if (i != carry_) add_reads(yields[i], yields[i], form);
    }

    known_ = {{next, Known{axes_, {.decay = filled(1)}}}};
    for (const Node* node : nodes) follow(*node);
    for (const LinearForm::Read& read : form.reads) {
      const bool is_of_next = next != state() && known_.contains(read.result) &&
                              known_.at(read.result).axes == read.axes;
      form.short_reads.push_back(is_of_next ? read_at(read.result) : read);
      form.short_reads.back().is_of_next = is_of_next;
    }
    return form;
  }

 private:
  struct Known {
    StateAxes axes;
    Affine form;
  };

  Value state() const { return scan_.carry(carry_); }
  Value filled(double number) const {
    return constant(number, {dtype_, Shape(axes_.whole().size(), 1)});
  }
  Value as_coefficient(Value x) const { return x.type().is_float() ? cast(x, dtype_) : x; }

  Value as_mask(Value bools) const { return bools ? cast(bools, dtype_) : bools; }

  void follow(const Node& node) {
    const auto source =
        std::ranges::find_if(node.operands, [&](Value x) { return known_.contains(x); });
    if (source == node.operands.end() || node.results().size() != 1) return;
    const Known& operand = known_.at(*source);
    const std::optional<StateAxes> axes = operand.axes.after(node);
    if (!axes) return;
    std::optional<Affine> form = node.op().is_elementwise() ? combine(node, *axes) : operand.form;
    if (!form) return;
    if (!axes->has_keys()) form = as_one_row(*form, /*sums_keys=*/operand.axes.has_keys());
    known_.emplace(node.result(), Known{*axes, std::move(*form)});
  }

  Affine as_one_row(const Affine& form, bool sums_keys) const {
    const auto total = [&](Value key) {
      if (!sums_keys) return key;
      Shape shape = key.shape();
      shape[key.rank() - 2] = axes_.whole()[key.rank() - 2];
      return sum(broadcast(key, shape), {-2}, kKeepAxes);
    };
    Row row{.query = form.decay};
    for (const auto& [key, each] : form.outers) {
      const Value weight = total(key);
      row = {plus(row.query, scaled(weight, each.query)),
             plus(row.value, scaled(weight, each.value))};
    }
    return {.outers = {{filled(1), row}}, .reached = form.reached};
  }

  /// Of a value that is free of the state, nothing unless it is a sum of outer products.
  std::optional<Affine> form_of(Value x, const StateAxes& axes) {
    if (fed_.contains(x)) {
      const auto found = known_.find(x);
      if (found == known_.end() || found->second.axes != axes) return std::nullopt;
      return found->second.form;
    }
    if (zeros_.contains(x) || is_all_zeros(x)) return Affine();
    const Value least = as_coefficient(without_repeats(x, axes));
    if (!varies_by_value(least)) return Affine{.outers = {{least, {.value = filled(1)}}}};
    if (!varies_by_key(least)) return Affine{.outers = {{filled(1), {.value = least}}}};
    const std::optional<StateAxes> inner = operand_axes(x, axes);
    if (!inner) return std::nullopt;
    const Node& node = *x.node();
    return node.op().is_elementwise() ? combine(node, axes) : form_of(node.operand(0), *inner);
  }

  std::optional<StateAxes> operand_axes(Value x, const StateAxes& axes) const {
    return x.node() && scan_.body().defines(x) ? axes.before(*x.node()) : std::nullopt;
  }

  /// A value that is free of the state, in the standard order, and before any broadcast.
  Value without_repeats(Value x, const StateAxes& axes) {
    const auto [first, last] = least_.equal_range(x);
    for (const auto& [earlier, least] : std::ranges::subrange(first, last) | std::views::values) {
      if (earlier == axes) return least;
    }
    Value least;
    if (x.made_by(kConstant) && scan_.body().defines(x)) {
      least = create(kConstant, {}, x.node()->attributes,
                     Type{x.dtype(), Shape(axes.whole().size(), 1)})
                  .result();
    } else if (const std::optional<StateAxes> inner = operand_axes(x, axes)) {
      Values operands;
      for (const Value each : x.node()->operands) operands.push_back(without_repeats(each, *inner));
      least = x.node()->op().is_elementwise() ? redo(*x.node(), operands, x.dtype()) : operands[0];
    } else {
      least = axes.standard(x);
    }
    least_.emplace(x, std::pair(axes, least));
    return least;
  }

  /// An elementwise op is the sum of what it makes of each operand in which it is linear.
  std::optional<Affine> combine(const Node& node, const StateAxes& axes) {
    const OpDef& op = node.op();
    if (op.linear == Linear::kNowhere || node.is(kStopGradient) || !node.result().type().is_float())
      return std::nullopt;
    const auto can_scale = [&](Value x) {
      if (fed_.contains(x)) return false;
      const Value least = without_repeats(x, axes);
      return !varies_by_key(least) || !varies_by_value(least);
    };
    // The term of `s * decay` is s, and so is that of `decay * s`. That of `key * value` is the
    // key.
    const bool takes_second = op.linear == Linear::kInEach && !can_scale(node.operand(1));
    const auto is_term = [&](size_t i) {
      return op.linear == Linear::kInAll ? i != op.control : i == (takes_second ? 1 : 0);
    };
    Values operands;
    for (size_t i = 0; i < node.operands.size(); ++i) {
      if (!is_term(i) && !can_scale(node.operand(i))) return std::nullopt;
      operands.push_back(is_term(i) ? filled(0)
                                    : as_coefficient(without_repeats(node.operand(i), axes)));
    }
    Affine total;
    Values reached;
    for (size_t i = 0; i < node.operands.size(); ++i) {
      if (!is_term(i)) continue;
      std::optional<Affine> term =
          node.operand(i).type().is_float() ? form_of(node.operand(i), axes) : std::nullopt;
      if (!term || !scale(*term, node, operands, i)) return std::nullopt;
      total.decay = plus(total.decay, term->decay);
      std::ranges::copy(term->outers, std::back_inserter(total.outers));
      if (fed_.contains(node.operand(i))) reached.push_back(term->reached);
    }
    if (total.outers.size() > kMostOuters)
      throw Unfit("{} sums more than {} outer products", as_written(node), kMostOuters);
    if (!total.decay && total.outers.empty()) zeros_.insert(node.result());
    if (std::ranges::none_of(reached, std::logical_not())) {
      for (const Value each : reached)
        total.reached = total.reached ? logical_or(total.reached, each) : each;
    }
    return total;
  }

  /// Applies the op with the term as that operand. The state's columns must all be scaled alike.
  bool scale(Affine& term, const Node& node, Values operands, size_t place) const {
    if (node.is(kAdd) || (node.is(kSubtract) && place == 0)) return true;
    const bool by_key = std::ranges::any_of(operands, varies_by_key);
    const bool by_value = std::ranges::any_of(operands, varies_by_value);
    if (by_value && fed_.contains(node.operand(place))) return false;
    const auto apply = [&](Value& factor) {
      if (!factor) return;
      operands[place] = factor;
      const bool is_other = node.is(kMultiply) && constant_value(factor) == 1.0;
      factor = is_other ? operands[1 - place] : redo(node, operands, dtype_);
    };
    apply(term.decay);
    for (auto& [key, row] : term.outers) apply(by_value ? row.value : key);
    if (!node.is(kSelect) || by_key || by_value) return true;

    // A row that it drops, such as padding, may hold NaN. A key of zeros would not hide that.
    for (auto& [key, row] : term.outers) {
      apply(row.query);
      apply(row.value);
    }
    const Value is_taken = place == 1 ? operands[0] : logical_not(operands[0]);
    term.reached = term.reached ? logical_and(term.reached, is_taken) : is_taken;
    return true;
  }

  /// The earliest value on the way to this one that has no form.
  Value cause_of(Value x) const {
    while (x.node() && !known_.contains(x)) {
      const Values used = inputs(*x.node());
      const auto earlier = std::ranges::find_if(
          used, [&](Value y) { return fed_.contains(y) && !known_.contains(y); });
      if (earlier == used.end()) break;
      x = *earlier;
    }
    return x;
  }

  LinearForm::Read read_at(Value x) const {
    const auto& [axes, form] = known_.at(x);
    Row row = form.outers.front().row;
    if (form.reached && row.query) row.query = select(form.reached, row.query, 0);
    return {x, axes, row, as_mask(form.reached)};
  }

  /// `taker` is the last value on the way here that has no form.
  void add_reads(Value x, Value taker, LinearForm& form) {
    if (x == state())
      throw NoRead("{} needs all of {}, and not a read of it", maker_of(taker), name_of(x));
    if (!fed_.contains(x) || !x.node() || !visited_.insert(x).second) return;
    const auto found = known_.find(x);
    if (found != known_.end() && !found->second.axes.has_keys()) {
      form.reads.push_back(read_at(x));
      return;
    }
    for (const Value y : inputs(*x.node())) add_reads(y, found == known_.end() ? x : taker, form);
  }

  Scan scan_;
  size_t carry_;
  StateAxes axes_;
  DType dtype_;
  ValueSet fed_;
  InsertionPoint end_;
  std::unordered_map<Value, Known> known_;
  std::unordered_multimap<Value, std::pair<StateAxes, Value>> least_;
  ValueSet zeros_;
  ValueSet visited_;
};

}  // namespace

Value plus(Value a, Value b) { return a && b ? a + b : a ? a : b; }
Value scaled(Value scale, Value x) { return scale && x ? scale * x : x; }

LinearForm LinearForm::of(Scan scan, size_t carry) {
  const Value state = scan.carry(carry);
  if (!state.type().is_float() || without_ones(state.shape()).size() < 2 ||
      state.type().elements() == 0)
    throw Unfit("{} is no matrix", name_of(state));
  Axes last;
  for (int64_t axis = state.rank(); last.size() < 2;) {
    if (state.shape()[--axis] != 1) last.push_back(axis);
  }
  expand_contractions(scan, carry);
  try {
    return Algebra(scan, carry, {state.shape(), last[1], last[0]}).prove();
  } catch (const Unfit& with_keys_first) {
    try {
      return Algebra(scan, carry, {state.shape(), last[0], last[1]}).prove();
    } catch (const NoRead&) {
      throw;
    } catch (const Unfit&) {
      throw with_keys_first;
    }
  }
}

int64_t LinearForm::feedbacks() const {
  return std::ranges::count_if(outers, [](const Outer& x) { return bool(x.row.query); });
}

std::string LinearForm::describe(Scan scan) const {
  return strf("{} decays by a {}, gains {} ({} of a read of itself), and has {}",
              name_of(scan.carry(carry)), decay && varies_by_key(decay) ? "vector" : "scalar",
              counted(outers.size(), "outer product"), feedbacks(), counted(reads.size(), "read"));
}

}  // namespace lmc
