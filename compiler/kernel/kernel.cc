#include "compiler/kernel/kernel.h"

#include <algorithm>
#include <utility>

#include "compiler/ops/checks.h"

namespace lmc {
namespace {

// Leaves room for the variables of one more write.
constexpr int kVariableBudget = ScalarGraph::kMaxVariables / 2;
constexpr int64_t kFewPoints = 8;
// A kernel takes no write that would bring it past these. A C++ compiler's time grows faster than a
// function's length, and a GPU kernel's parameters end at 4 KB.
constexpr size_t kMaxInlinedValues = 512;
constexpr size_t kMaxArguments = 256;

Shape extents_of(const ScalarGraph& graph, const std::vector<ScalarId>& variables) {
  Shape extents;
  for (ScalarId variable : variables) extents.push_back(graph.extent(variable));
  return extents;
}

class ScatterBuilder : ElementBuilder {
 public:
  explicit ScatterBuilder(const Storage& storage)
      : ElementBuilder(storage.memory()), storage_(storage) {}

  Scatter build(const Node& node) {
    const Shape& table = node.result().shape();
    const Shape row(table.begin() + 1, table.end());
    const Shape& ids = node.operand(1).shape();
    const ScalarId update = graph_.variable(product(ids));
    const ScalarId column = graph_.variable(product(row));
    Indices at = graph_.unflatten(Index::of(update), ids);
    const Index target = checked_index(node, node.operand(1), at, table.front());
    std::ranges::copy(graph_.unflatten(Index::of(column), row), std::back_inserter(at));
    const ScalarId value = element(node.operand(2), at);
    const View& destination = *storage_.home(node.result());
    graph_.input(destination.base, destination.dtype);
    const int argument = graph_.output(destination.base, destination.dtype);
    const ScalarId row_id = graph_.scalar(target);
    return {std::move(graph_), update, column, row_id, value, argument};
  }

 private:
  std::optional<ScalarId> leaf(Value value, const Indices& at) override {
    if (const View* home = storage_.home(value)) return graph_.load(*home, at);
    return std::nullopt;
  }

  const Storage& storage_;
};

}  // namespace

Shape Kernel::extents(const std::vector<ScalarId>& variables) const {
  return extents_of(graph, variables);
}

std::vector<Store> Kernel::all_stores() const {
  std::vector<Store> all = stores;
  for (const Loop& loop : loops) all.insert(all.end(), loop.stores.begin(), loop.stores.end());
  return all;
}

std::vector<ScalarId> Kernel::live_scalars() const {
  return graph.needed_by(operands_of(all_stores()), [](ScalarId) { return false; });
}

std::vector<std::map<int64_t, std::vector<ScalarId>>> Kernel::reductions() const {
  std::vector<std::map<int64_t, std::vector<ScalarId>>> levels;
  for (ScalarId id : live_scalars()) {
    if (graph[id].kind != Scalar::Kind::kReduce) continue;
    levels.resize(std::max<size_t>(levels.size(), graph[id].level));
    levels[graph[id].level - 1][graph[id].integer].push_back(id);
  }
  return levels;
}

Scatter Scatter::of(const Node& scatter_add, const Storage& storage) {
  return ScatterBuilder(storage).build(scatter_add);
}

bool KernelBuilder::add(const Write& write, bool keep) {
  if (graph_.variable_count() > kVariableBudget) return false;
  const View& destination = write.destination;
  const Shape space = without_ones(destination.extents);
  const bool is_first = !std::exchange(is_started_, true);
  if (is_first) {
    for (const Dim& extent : space) kernel_.parallel.push_back(graph_.variable(extent));
  }

  // The write covers each point once, or a row of each point that is no longer than one reduced.
  std::vector<ScalarId> variables = kernel_.parallel;
  const auto extent_of = [&](ScalarId variable) { return graph_.extent(variable); };
  const auto [row, unmatched] = std::ranges::mismatch(space, variables, {}, {}, extent_of);
  if (unmatched != variables.end()) return false;
  int loop = -1;
  if (const Shape extents(row, space.end()); !extents.empty()) {
    const auto is_as_long = [&](const Kernel::Loop& other) {
      return product(extents_of(graph_, other.variables)).bound() >= product(extents).bound();
    };
    if (!kernel_.reduces_rows || std::ranges::none_of(kernel_.loops, is_as_long)) return false;
    loop = loop_over(extents);
    std::ranges::copy(kernel_.loops[loop].variables, std::back_inserter(variables));
  }

  if (write.kind == Write::Kind::kDefines) defined_.insert(destination.base.buffer);
  if (write.kind == Write::Kind::kOverwrites) overwritten_.insert(destination.base.buffer);
  const Indices at = spread(variables, destination.extents);
  Indices source = at;
  for (size_t axis = 0; axis < at.size(); ++axis) source[axis] = at[axis] + write.origin[axis];
  const size_t known_arguments = graph_.arguments().size();
  const ScalarId value =
      write.staged ? graph_.load(*write.staged, at) : element(write.value, source);
  // With few points, few threads run the loop: that only pays for what is read anyway.
  const bool is_narrow = product(extents_of(graph_, kernel_.parallel)).bound() < kFewPoints;
  if (loop >= 0 && is_narrow && graph_.arguments().size() > known_arguments) return false;
  if (keep) {
    (loop < 0 ? kernel_.stores : kernel_.loops[loop].stores)
        .push_back({graph_.output(destination.base, destination.dtype),
                    graph_.locate(destination, at), value});
  }
  const bool is_large = inlined_.size() > kMaxInlinedValues || arguments().size() > kMaxArguments;
  return (is_first || !is_large) && !is_spoiled_ && is_race_free();
}

Kernel KernelBuilder::finish() const {
  Kernel kernel = kernel_;
  kernel.graph = graph_;
  return kernel;
}

std::optional<ScalarId> KernelBuilder::leaf(Value value, const Indices& at) {
  const View* home = storage_->home(value);
  if (home && !defined_.contains(home->base.buffer)) return graph_.load(*home, at);
  if (value.node() && !is_view(*value.node()) && !value.node()->operands.empty()) {
    inlined_.insert(value.definition());
  }
  if (home && Reducer::of(*value.node()) && value.node()->operand(0).type().elements() != 0)
    return reduction(*value.node(), at);
  return std::nullopt;
}

ScalarId KernelBuilder::reduction(const Node& node, const Indices& at) {
  const Shape& kept = node.result().shape();
  const Shape& extents = node.operand(0).shape();
  const Axes& axes = node.axes("axes");
  Shape reduced;
  bool reduces_rows = true;
  for (size_t axis = 0; axis < extents.size(); ++axis) {
    const bool is_reduced = std::ranges::binary_search(axes, static_cast<int64_t>(axis));
    if (is_reduced) reduced.push_back(extents[axis]);
    if (extents[axis] != 1) reduces_rows = is_reduced;
  }

  // A point has only its own reductions.
  const bool is_local =
      without_ones(kept).size() == kernel_.parallel.size() && at == spread(kernel_.parallel, kept);
  const bool has_room =
      graph_.variable_count() + std::ssize(without_ones(reduced)) <= ScalarGraph::kMaxVariables;
  if (!is_local || !has_room || (!kernel_.loops.empty() && kernel_.reduces_rows != reduces_rows)) {
    is_spoiled_ = true;
    return graph_.constant(0, node.result().dtype());
  }

  kernel_.reduces_rows = reduces_rows;
  const int loop = loop_over(without_ones(reduced));
  const std::vector<ScalarId> variables = kernel_.loops[loop].variables;
  const Indices inner = spread(variables, reduced);
  Indices source = at;
  for (size_t i = 0; i < axes.size(); ++i) source.insert(source.begin() + axes[i], inner[i]);
  const Reducer reducer = *Reducer::of(node);
  return graph_.reduce(reducer.pattern, reducer.identity, element(node.operand(0), source), loop,
                       kernel_.parallel);
}

int KernelBuilder::loop_over(const Shape& extents) {
  const auto extent_of = [&](ScalarId variable) { return graph_.extent(variable); };
  auto loop = std::ranges::find_if(kernel_.loops, [&](const Kernel::Loop& candidate) {
    return std::ranges::equal(candidate.variables, extents, {}, extent_of);
  });
  if (loop == kernel_.loops.end()) {
    loop = kernel_.loops.emplace(loop);
    for (const Dim& extent : extents) loop->variables.push_back(graph_.variable(extent));
  }
  return static_cast<int>(loop - kernel_.loops.begin());
}

// The variables in order on the axes that have more than one element.
Indices KernelBuilder::spread(const std::vector<ScalarId>& variables, const Shape& extents) const {
  Indices at(extents.size());
  for (size_t axis = 0, next = 0; axis < extents.size(); ++axis) {
    if (extents[axis] != 1) at[axis] = Index::of(variables.at(next++));
  }
  return at;
}

// A kernel may read what it overwrites, but each element only in the thread that then writes it.
bool KernelBuilder::is_race_free() const {
  const std::vector<Store> stores = kernel_.all_stores();
  for (ScalarId id = 0; id < graph_.size(); ++id) {
    const Scalar& load = graph_[id];
    if (load.kind != Scalar::Kind::kLoad) continue;
    const Argument& argument = graph_.arguments()[load.integer];
    if (!argument.is_written) continue;
    const bool is_own = std::ranges::any_of(stores, [&](const Store& store) {
      return store.argument == load.integer && store.index == load.index;
    });
    if (!is_own || !overwritten_.contains(argument.address.buffer)) return false;
  }
  return true;
}

}  // namespace lmc
