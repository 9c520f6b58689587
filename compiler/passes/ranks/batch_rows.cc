#include "compiler/passes/ranks/batch_rows.h"

#include <algorithm>

#include "compiler/analysis/constants.h"
#include "compiler/analysis/dataflow.h"
#include "compiler/analysis/node_kinds.h"
#include "compiler/ir/division.h"
#include "compiler/ir/rewrite.h"
#include "compiler/ops/checks.h"
#include "compiler/ops/cudnn_layer.h"
#include "compiler/ops/ops.h"

namespace lmc {
namespace {

bool has_rows(Value value) { return batch_axis(value.type()).has_value(); }

bool is_batch_axis(Value value, int64_t axis) {
  return batch_axis(value.type()) == static_cast<size_t>(axis);
}

/// 35 for an axis of 35*batch.
int64_t places_per_row(Value value) {
  return value.shape()[*batch_axis(value.type())].evaluate({{kBatch, 1}});
}

int64_t elements_behind_batch_axis(Value value) {
  const auto behind = value.shape().begin() + static_cast<int64_t>(*batch_axis(value.type())) + 1;
  return Type{value.dtype(), {behind, value.shape().end()}}.elements().extent();
}

/// Whether the node makes a result without rows out of operands with them.
bool combines_rows(const Node& node, Value result) {
  return !has_rows(result) && std::ranges::any_of(node.operands, has_rows);
}

/// Checks that every op computes a row from the same row alone, or else sums over the rows.
class RowChecker {
 public:
  void check(const Region& region) {
    for (Value argument : region.arguments()) require_own_axis(argument);
    for (const Node& node : region.nodes) {
      for (Value result : node.results()) require_one_axis(result);
      node.is(kScan) ? check_scan(node) : check_op(node);
    }
    for (Value yielded : region.yields) require_own_axis(yielded);
  }

 private:
  static void require_one_axis(Value value) {
    if (!has_rows(value)) return;
    const Dim elements = value.type().elements();
    if (elements == Dim::symbol(kBatch) * elements.evaluate({{kBatch, 1}})) return;
    throw Error("{} does not consist of one part for each row", describe(value));
  }

  static void require_own_axis(Value value) {
    require_one_axis(value);
    if (!has_rows(value) || places_per_row(value) == 1) return;
    throw Error("{} needs an axis that is the batch alone", describe(value));
  }

  void check_scan(const Node& node) {
    if (!node.dim("steps").is_static()) reject(node, "its steps are the rows of the batch");
    check(*node.body);
  }

  void check_op(const Node& node) {
    if (node.is(kStore)) return;
    const Value result = node.result();
    if (node.is(kLoad) || node.is(kRandom) || counts_rows(node)) require_own_axis(result);
    if (node.is(kReshape) && has_rows(result)) return check_reshape(node);
    if (moves_rows(node)) reject(node, "it moves values from one row to another");
    const bool is_sum = node.is(kCudnnLayerGradient) || (node.op().linear != Linear::kNowhere &&
                                                         has_axis(node, AxisUse::Kind::kReduced));
    if (!is_sum && combines_rows(node, result)) reject(node, "it combines rows, and is no sum");
    std::optional<int64_t> run;
    for (Value operand : node.operands) {
      const std::optional<int64_t> own = run_of(operand);
      if (run && own && run != own) reject(node, "its operands have their rows in other orders");
      if (own) run = own;
    }
    if (run && has_rows(result)) runs_[result] = *run;
  }

  static bool counts_rows(const Node& node) {
    return node.is(kIota) && is_batch_axis(node.result(), node.integer("axis"));
  }

  static bool moves_rows(const Node& node) {
    if (!node.op().axes || node.is(kReshape)) return false;
    const std::optional<size_t> own = batch_axis(node.result().type());
    for (size_t i = 0; i < node.operands.size(); ++i) {
      const std::optional<size_t> axis = batch_axis(node.operand(i).type());
      if (!axis) {
        if (own && node.op().kind == OpKind::kJoin) return true;
        continue;
      }
      const AxisUse::Kind use = axis_map(node, i)[*axis].kind;
      if (use == AxisUse::Kind::kMoved || use == AxisUse::Kind::kIndexed) return true;
    }
    return own && node.is(kSlice) && !has_rows(node.operand(0));
  }

  // [steps, batch] may become [steps * batch] and back, but not [batch, steps].
  void check_reshape(const Node& node) {
    const Value x = node.operand(0);
    if (!has_rows(x)) reject(node, "it cuts {} into rows", describe(x));
    const int64_t elements = run_of(x).value_or(1) * elements_behind_batch_axis(x);
    const int64_t behind = elements_behind_batch_axis(node.result());
    if (elements == 0 || behind == 0) return;
    if (elements % behind != 0 || places_per_row(node.result()) % (elements / behind) != 0) {
      reject(node, "it moves values from one row to another");
    }
    runs_[node.result()] = elements / behind;
  }

  /// How many neighbours along the batch axis belong to one row. Nothing if all rows are alike.
  std::optional<int64_t> run_of(Value value) const {
    if (has_rows(value) && places_per_row(value) == 1) return 1;
    const auto found = runs_.find(value);
    return found == runs_.end() ? std::nullopt : std::optional(found->second);
  }

  std::unordered_map<Value, int64_t> runs_;
};

class MeetingFinder {
 public:
  MeetingFinder(Function& function, int64_t rows)
      : body_(function.body), users_(find_users(function.body)), rows_(rows) {}

  Meetings find() {
    for (Node& node : body_.nodes) {
      if (node.is(kScan)) {
        follow_scan(Scan(node));
      } else if (sends_rows(node)) {
        meetings_.scatters.push_back(&node);
      } else if (joins_partial_sums(node)) {
        for (Value term : node.operands) std::erase(meetings_.partial_sums, term);
        partial_.insert(node.result());
      } else {
        note_sums_over_rows(node);
      }
      for (Value result : node.results()) {
        if (is_partial(result) && !users_[result].empty()) meetings_.partial_sums.push_back(result);
      }
    }
    return meetings_;
  }

 private:
  bool is_partial(Value value) const { return partial_.contains(value); }

  void note_sums_over_rows(const Node& node) {
    for (Value result : node.results()) {
      if (combines_rows(node, result)) partial_.insert(result);
    }
  }

  // The table travels if it is the smaller, or can go with another gradient, as a tied one does.
  bool sends_rows(const Node& node) {
    if (!node.is(kScatterAdd) || !combines_rows(node, node.result())) return false;
    if (!is_zero(node.operand(0))) return true;
    const std::vector<Node*>& users = users_[node.result()];
    const auto is_product = [](Value term) { return term.made_by(kContract) != nullptr; };
    if (users.size() == 1 && users[0] && users[0]->is(kAdd) &&
        std::ranges::any_of(users[0]->operands, is_product)) {
      return false;
    }
    const int64_t ids = node.operand(1).type().elements().evaluate({{kBatch, rows_}});
    return ids < node.result().shape()[0].extent();
  }

  bool joins_partial_sums(const Node& node) {
    return node.is(kAdd) && std::ranges::all_of(node.operands, [&](Value term) {
             return is_partial(term) && users_[term].size() == 1;
           });
  }

  // A step cannot wait for other ranks, so in a scan a partial sum stays one: a bias's gradient,
  // say. What comes from outside has been summed by then.
  void follow_scan(Scan scan) {
    for (size_t known = 0; true; known = partial_.size()) {
      spread_through(scan);
      if (partial_.size() == known) break;
    }
    require_linear(scan);
  }

  bool stays_partial(Value value) const { return is_partial(value) && value.region() != &body_; }

  void spread_through(Scan scan) {
    const auto pass_on = [&](Value from, Value to) {
      if (stays_partial(from)) partial_.insert(to);
    };
    for (size_t i = 0; i < scan.node().operands.size(); ++i) {
      pass_on(scan.node().operand(i), scan.body().arguments()[i]);
    }
    for (Node& node : scan.body().nodes) {
      if (node.is(kScan)) {
        spread_through(Scan(node));
        continue;
      }
      note_sums_over_rows(node);
      for (Value operand : node.operands) pass_on(operand, node.result());
    }
    for (size_t i = 0; i < scan.emit_count(); ++i) pass_on(scan.emit(i), scan.stacked(i));
    for (size_t i = 0; i < scan.carry_count(); ++i) {
      pass_on(scan.next(i), scan.carry(i));
      pass_on(scan.carry(i), scan.final(i));
    }
  }

  void require_linear(Scan scan) const {
    for (Node& node : scan.body().nodes) {
      if (node.is(kScan)) {
        require_linear(Scan(node));
      } else if (is_partial(node.result()) && (has_rows(node.result()) || !is_linear(node))) {
        reject(node, "it needs a sum over the whole batch inside {}", scan.node());
      }
    }
    for (size_t i = 0; i < scan.carry_count(); ++i) {
      if (!is_partial(scan.carry(i)) || (is_term(scan.initial(i)) && is_term(scan.next(i))))
        continue;
      reject(scan.node(), "{} sums over the batch, and does not start at zero", scan.carry(i));
    }
  }

  bool is_term(Value value) const { return stays_partial(value) || is_zero(value); }

  /// Whether the ranks' results add up to the result for their operands added up.
  bool is_linear(const Node& node) const {
    const Values& x = node.operands;
    const auto is_partial_term = [&](Value v) { return stays_partial(v); };
    switch (node.op().linear) {
      case Linear::kNowhere:
        return false;
      case Linear::kInEach:
        return std::ranges::count_if(x, is_partial_term) <= 1;
      case Linear::kInFirst:
        return std::none_of(x.begin() + 1, x.end(), is_partial_term);
      case Linear::kInAll:
        break;
    }
    for (size_t i = 0; i < x.size(); ++i) {
      if (i == node.op().control ? stays_partial(x[i]) : !has_rows(x[i]) && !is_term(x[i]))
        return false;
    }
    // Rounding to whole numbers is not linear.
    return !node.is(kCast) || node.result().type().is_float();
  }

  Region& body_;
  Users users_;
  int64_t rows_;
  ValueSet partial_;
  Meetings meetings_;
};

}  // namespace

std::optional<size_t> batch_axis(const Type& type) {
  for (size_t axis = 0; axis < type.shape.size(); ++axis) {
    if (dimensions_in(type.shape[axis]).contains(kBatch)) return axis;
  }
  return std::nullopt;
}

Meetings find_meetings(Function& function, int64_t rows) {
  try {
    RowChecker().check(function.body);
    return MeetingFinder(function, rows).find();
  } catch (const Error& error) {
    throw Error(
        "the batch of @{} cannot be divided among ranks: {}\n  to fix: run this model as one "
        "process",
        function.name, error.what());
  }
}

}  // namespace lmc
