#include "compiler/scan/local/nest.h"

#include <algorithm>
#include <ranges>
#include <utility>

#include "compiler/analysis/dataflow.h"
#include "compiler/analysis/dead_code.h"
#include "compiler/analysis/node_kinds.h"
#include "compiler/ir/rewrite.h"
#include "compiler/ops/checks.h"
#include "compiler/ops/contraction.h"
#include "compiler/ops/ops.h"
#include "compiler/passes/loops/hoist_from_scan.h"
#include "compiler/passes/simplify/eliminate_common_subexpressions.h"

namespace lmc {
namespace {

class Nest {
 public:
  Nest(Scan whole, const Tasks& tasks, const Shape& counts)
      : whole_(whole), tasks_(tasks), counts_(counts), loops_{Scan::create(counts[0], false)} {
    for (const Dim& count : counts | std::views::drop(1)) {
      const InsertionPoint inside(task());
      loops_.push_back(Scan::create(count, false));
    }
  }

  Scan outermost() const { return loops_.front(); }
  Region& task() const { return loops_.back().body(); }

  Scan add_part() {
    ValueMap parts;
    for (const Value captured : captures(whole_.body()))
      parts[captured] = part_of(captured, captured);
    const InsertionPoint body(task());
    Node& part = clone(whole_.node(), parts);
    for (const Value like : whole_.body().arguments())
      part.operands[like.index()] = part_of(whole_.node().operand(like.index()), like);
    for (const Value value : all_values(whole_.body()))
      parts.at(value).definition()->type = tasks_.part_type(value);
    for (size_t i = 0; Type & type : kScan.infer(part))
      part.result(i++).definition()->type = std::move(type);
    return Scan(part);
  }

  Value whole_of(Value part, Value wanted) {
    for (Scan loop : loops_ | std::views::reverse) part = loop.add_emit(part);
    return tasks_.join(part.named(wanted.name()), whole_.body().yields[wanted.index()],
                       wanted.shape());
  }

 private:
  Value part_of(Value whole, Value like) {
    const InsertionPoint before(outermost().node());
    Value part = tasks_.divide(whole, like);
    const Shape& shape = part.shape();
    part = reshape(part, joined(counts_, {shape.begin() + std::ssize(tasks_.cuts), shape.end()}));
    for (Scan loop : loops_) part = loop.add_sequence(part);
    return part.named(whole.name());
  }

  Scan whole_;
  const Tasks& tasks_;
  Shape counts_;
  std::vector<Scan> loops_;
};

/// Has the body compute a choice of what it captures, of those that are not among the `earlier`.
void take_back(Scan scan, const Values& earlier, const std::function<bool(const Node&)>& wants) {
  const InsertionPoint start(scan.body(), scan.body().nodes.begin());
  ValueMap inside;
  for (const Value value : captures(scan.body())) {
    if (std::ranges::count(earlier, value) > 0 || !value.node() || !wants(*value.node())) continue;
    ValueMap unchanged;
    inside[value] = clone(*value.node(), unchanged).result();
  }
  replace_uses(scan.body(), inside);
}

}  // namespace

bool regroups(const Node& node) {
  return node.is(kSlice) || node.is(kConcat) || (node.is(kReshape) && !changes_only_ones(node));
}

void trim(Scan scan, const std::optional<Leaving>& leaving) {
  merge_equal_nodes(scan.body());  // Each copy that left would get a gradient's sum of its own.
  const Values earlier = captures(scan.body());
  if (leaving) {
    hoist_invariants(scan);
    hoist_sequence_work(scan, *leaving);
  } else {
    hoist_from(scan);
  }
  eliminate_dead_code(scan.body());
  const Users users = find_users(scan.body());
  for (size_t i = scan.sequence_count(); i-- > 0;) {
    if (!users.contains(scan.slice(i))) scan.erase_sequence(i);
  }
  take_back(scan, earlier, [](const Node& node) { return node.is(kBroadcast); });
  // Parts of one gradient may cancel, which they do with less error before they are summed in time.
  take_back(scan, earlier, [read = captures(scan.body())](const Node& node) {
    return node.op().is_elementwise() && !node.op().function.is_defined() &&
           std::ranges::find_first_of(node.operands, read) != node.operands.end();
  });
}

void write_products_as_sums(Scan scan) {
  rewrite(scan.body(), [](Node& node) -> std::optional<Values> {
    if (!is_product(node)) return std::nullopt;
    return Values{as_sum(Contraction::of(node))};
  });
}

Values record_nest(Scan whole, const Tasks& tasks, const Shape& loops, ScanChoice choice,
                   const std::function<Values(Scan part)>& finish) {
  Nest nest(whole, tasks, loops);
  const Scan part = nest.add_part();
  nest.outermost().node().notes.choice = choice;
  choice.reason.clear();
  for (const Scan each : scans_inside_out(nest.outermost().body()))
    each.node().notes.choice = choice;
  Values results;
  {
    const InsertionPoint end(nest.task());
    results = finish(part);
  }
  for (const Value wanted : whole.node().results())
    results[wanted.index()] = nest.whole_of(results[wanted.index()], wanted);
  return results;
}

}  // namespace lmc
