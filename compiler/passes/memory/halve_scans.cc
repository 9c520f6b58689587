#include "compiler/passes/memory/halve_scans.h"

#include <algorithm>
#include <array>
#include <optional>
#include <unordered_map>

#include "compiler/analysis/dataflow.h"
#include "compiler/analysis/dead_code.h"
#include "compiler/analysis/forward_nodes.h"
#include "compiler/analysis/node_kinds.h"
#include "compiler/ir/axis_map.h"
#include "compiler/ops/contraction.h"
#include "compiler/ops/ops.h"
#include "compiler/passes/loops/scan_span.h"
#include "compiler/passes/pass.h"

namespace lmc {
namespace {

// Writing this much takes five times as long as the extra launches.
constexpr int64_t kMostWholeBytes = int64_t{128} << 20;

int64_t bytes_of(Value x) { return x.type().elements().bound() * byte_size(x.dtype()); }

class Halver {
 public:
  explicit Halver(Scan scan)
      : scan_(scan), steps_(scan.steps().extent()), users_(find_users(*scan.node().parent())) {
    for (auto node = scan.node().position(); node != scan.node().parent()->nodes.end(); ++node)
      later_.insert(node->results().begin(), node->results().end());
    for (size_t i = 0; i < scan.sequence_count(); ++i) add_source(scan.sequence(i));
    for (size_t i = 0; i < scan.emit_count(); ++i) time_axes_[scan.stacked(i)] = 0;
  }

  /// Of the sequences and the stacks that never need to be whole. Those of the forward call are
  /// saved.
  int64_t passing_bytes(bool is_forward) {
    for (size_t i = 0; i < scan_.emit_count() && !is_forward; ++i) {
      std::vector<const Node*> readers = readers_;
      if (!follow(scan_.stacked(i), readers)) continue;
      readers_ = std::move(readers);
      passing_.insert(scan_.stacked(i));
    }
    int64_t bytes = 0;
    for (const Value x : passing_) bytes += bytes_of(x);
    return bytes;
  }

  /// Leaves the scan and those matmuls dead.
  void cut() {
    const InsertionPoint before(scan_.node());
    const int64_t middle = steps_ / 2;
    std::array<Half, 2> halves{{{0, middle}, {middle, steps_ - middle}}};
    ValueMap results;
    for (const int index : {scan_.reverse() ? 1 : 0, scan_.reverse() ? 0 : 1})
      add_half(halves.at(index), results);
    const auto join = [&](Value whole, bool is_sum) {
      const Value first = halves[0].values.at(whole);
      const Value second = halves[1].values.at(whole);
      results[whole] = (is_sum ? first + second : concat({first, second}, 0)).named(whole.name());
    };
    for (size_t i = 0; i < scan_.emit_count(); ++i) join(scan_.stacked(i), false);
    for (const Node* matmul : readers_) join(matmul->result(), !keeps_time(*matmul));
    replace_uses(*scan_.node().parent(), results);
  }

 private:
  struct Half {
    int64_t start;
    int64_t steps;
    ValueMap values;  ///< its part of each
  };

  bool has_time_on(Value x, int64_t axis) const {
    return time_axes_.contains(x) && time_axes_.at(x) == axis;
  }

  bool keeps_time(const Node& matmul) const {
    return matmul.operand(0).rank() > 1 && has_time_on(matmul.operand(0), 0);
  }

  /// Whether it is there before the scan, or is a formula of what is.
  bool is_at_hand(Value x) const {
    if (!later_.contains(x)) return true;
    return !is_opaque(*x.node()) &&
           std::ranges::all_of(x.node()->operands, [&](Value y) { return is_at_hand(y); });
  }

  /// Notes a sequence that is a matmul's result, or a slice of one, and serves the scan alone.
  bool add_source(Value x) {
    const Node* node = x.node();
    if (!node || users_.at(x).size() != 1 || x.rank() < 2) return false;
    if (is_matmul(*node)) {
      passing_.insert(x);
    } else if (!node->is(kSlice) || node->integer("axis") == 0 || !add_source(node->operand(0))) {
      return false;
    }
    time_axes_[x] = 0;
    return true;
  }

  /// Whether matmuls alone read the value, through views. It adds them.
  bool follow(Value x, std::vector<const Node*>& readers) {
    const int64_t axis = time_axes_.at(x);
    return std::ranges::all_of(users_[x], [&](const Node* user) {
      if (!user || user->parent() != scan_.node().parent()) return false;
      if (is_matmul(*user)) {
        readers.push_back(user);
        return can_halve(*user, x);
      }
      if (!is_view(*user)) return false;
      std::optional<int64_t> to = axis_map(*user, 0).at(axis).to;
      // Time may be merged with the axes after it.
      if (user->is(kReshape) && axis == 0 && user->result().shape()[0].extent() % steps_ == 0)
        to = 0;
      if (to) time_axes_[user->result()] = *to;
      return to && follow(user->result(), readers);
    });
  }

  bool can_halve(const Node& matmul, Value stack) const {
    const Value a = matmul.operand(0);
    const Value b = matmul.operand(1);
    if (stack == b) return has_time_on(b, 0) && is_at_hand(a);
    return (keeps_time(matmul) || has_time_on(a, a.rank() - 1)) && is_at_hand(b);
  }

  void add_half(Half& half, ValueMap& finals) {
    Values sequences;
    for (size_t i = 0; i < scan_.sequence_count(); ++i)
      sequences.push_back(part_of(scan_.sequence(i), 0, half));
    add_span(scan_, half.steps, sequences, finals);
    for (size_t i = 0; i < scan_.emit_count(); ++i)
      half.values[scan_.stacked(i)] = finals.at(scan_.stacked(i));
    for (const Node* matmul : readers_)
      half.values[matmul->result()] = part_of(*matmul, keeps_time(*matmul), half);
  }

  Value at_hand(Value x) {
    if (!later_.contains(x)) return x;
    if (!copies_.contains(x)) {
      for (const Value operand : x.node()->operands) at_hand(operand);
      clone(*x.node(), copies_);
    }
    return copies_.at(x);
  }

  Value part_of(Value whole, int64_t axis, Half& half) {
    if (half.values.contains(whole)) return half.values.at(whole);
    const int64_t per_step = whole.shape()[axis].extent() / steps_;
    // A wide copy of the whole would outlive both halves.
    if (whole.made_by(kCast) && users_.at(whole).size() == 1)
      return cast(part_of(whole.node()->operand(0), axis, half), whole.dtype());
    if (!time_axes_.contains(whole))
      return slice(at_hand(whole), axis, half.start * per_step, half.steps * per_step);
    const Node& view = *whole.node();
    if (is_matmul(view)) return half.values[whole] = part_of(view, true, half);
    const Value source = part_of(view.operand(0), time_axes_.at(view.operand(0)), half);
    Type type = whole.type();
    type.shape[axis] = half.steps * per_step;
    return half.values[whole] = create(view.op(), {source}, view.attributes, type).result();
  }

  Value part_of(const Node& matmul, bool is_by_rows, Half& half) {
    const Value a = matmul.operand(0);
    const Value b = matmul.operand(1);
    const Values operands = is_by_rows
                                ? Values{part_of(a, 0, half), at_hand(b)}
                                : Values{part_of(a, a.rank() - 1, half), part_of(b, 0, half)};
    Node& part = create(matmul.op(), operands, matmul.attributes);
    part.notes = matmul.notes;
    return part.result().named(matmul.result().name());
  }

  Scan scan_;
  int64_t steps_;
  Users users_;
  std::unordered_map<Value, int64_t> time_axes_;  // of what is made anew for each half
  std::vector<const Node*> readers_;
  ValueSet passing_;
  ValueSet later_;  // than the scan's start
  ValueMap copies_;
};

void run(Module& module, const CompileOptions& options) {
  for (Function& function : module.functions) halve_scans(function, options);
}

const RegisteredPass kPass({
    .name = "halve-scans",
    .summary = "run a scan and the large matmuls around it in two halves",
    .run = run,
});

}  // namespace

void halve_scans(Function& function, const CompileOptions& options) {
  if (options.later.empty() || !options.bounds.empty()) return;
  const auto forward = forward_nodes(function, options.later);
  const int64_t most_bytes = kMostWholeBytes >> options.rank(kHalvingKnob);
  std::vector<Scan> scans;
  for (Node& node : function.body.nodes) {
    if (node.is(kScan) && !is_on_chip(node) && Scan(node).steps().extent() > 1)
      scans.emplace_back(node);
  }
  for (const Scan scan : scans) {
    Halver halver(scan);
    if (halver.passing_bytes(forward.contains(&scan.node())) > most_bytes) halver.cut();
  }
  eliminate_dead_code(function.body);
}

}  // namespace lmc
