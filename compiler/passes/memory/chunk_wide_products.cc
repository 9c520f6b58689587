#include "compiler/passes/memory/chunk_wide_products.h"

#include <algorithm>
#include <map>
#include <optional>
#include <unordered_map>
#include <vector>

#include "compiler/analysis/dataflow.h"
#include "compiler/analysis/node_kinds.h"
#include "compiler/ir/rewrite.h"
#include "compiler/ops/checks.h"
#include "compiler/ops/contraction.h"
#include "compiler/ops/ops.h"
#include "compiler/passes/pass.h"
#include "compiler/passes/simplify/simplify.h"
#include "support/format.h"

namespace lmc {
namespace {

int64_t count(Value x) { return x.type().elements().extent(); }
int64_t last_extent(Value x) { return x.rank() == 0 ? 1 : x.shape().back().extent(); }

/// How an op treats tensors that are seen as matrices of the same rows.
struct RowUse {
  enum class Kind {
    kKeepsRows,  ///< each row of the result comes from that row of the operands
    kSumsRows,   ///< the result is a sum with a term for each row
  };
  Kind kind = Kind::kKeepsRows;
  Values by_row;  ///< operands of which a chunk needs its own rows
  Values whole;
};

/// The product's result, and the values around it, as [rows, anything].
class Rows {
 public:
  explicit Rows(Value product)
      : width_(last_extent(product)), count_(lmc::count(product) / width_) {}

  int64_t count() const { return count_; }
  bool is_wide(Value x) const { return lmc::count(x) == count_ * width_; }

  std::optional<RowUse> use_by(const Node& node) const {
    if (node.results().size() != 1) return std::nullopt;
    const Value result = node.result();
    if (is_matmul(node)) return use_by_product(node);
    if (Reducer::of(node)) return use_by_reduction(node);
    if (node.is(kPick) && has_rows(node.operand(0))) return RowUse{.by_row = node.operands};
    if (lmc::count(result) % count_ != 0) return std::nullopt;
    if (node.op().is_elementwise() || node.is(kReshape) || node.is(kConstant)) {
      return RowUse{.by_row = node.operands};
    }
    if (!has_rows(result)) return std::nullopt;
    if (node.is(kIota) && node.integer("axis") == result.rank() - 1) return RowUse{};
    if (!node.is(kBroadcast)) return std::nullopt;
    const Value source = node.operand(0);
    if (is_column(source)) return RowUse{.by_row = {source}};
    if (is_row(source) || last_extent(source) == 1) return RowUse{.whole = {source}};
    return std::nullopt;
  }

  bool is_column(Value x) const { return has_rows(x) && last_extent(x) == 1; }
  static bool is_row(Value x) { return lmc::count(x) == last_extent(x); }

 private:
  bool has_rows(Value x) const { return lmc::count(x) == count_ * last_extent(x); }

  std::optional<RowUse> use_by_product(const Node& node) const {
    const Value a = node.operand(0);
    const Value b = node.operand(1);
    if (a.rank() == 2 && a.made_by(kTranspose) && b.shape()[0] == count_) {
      return RowUse{RowUse::Kind::kSumsRows, {a.node()->operand(0), b}};
    }
    if (has_rows(a)) return RowUse{.by_row = {a}, .whole = {b}};
    return std::nullopt;
  }

  std::optional<RowUse> use_by_reduction(const Node& node) const {
    const Value x = node.operand(0);
    const Axes& axes = node.axes("axes");
    if (!has_rows(x) || axes.empty()) return std::nullopt;
    if (axes == Axes{x.rank() - 1}) return RowUse{.by_row = {x}};
    const bool takes_leading_axes = axes.back() == std::ssize(axes) - 1;
    if (node.is(kReduceSum) && takes_leading_axes && node.result().rank() <= 1) {
      return RowUse{RowUse::Kind::kSumsRows, {x}};
    }
    return std::nullopt;
  }

  int64_t width_;
  int64_t count_;
};

/// Which loop computes what, of all that depends on the product.
class Stages {
 public:
  /// Nothing if the product must stay whole.
  static std::optional<Stages> of(const Node& product) {
    Stages stages(product);
    for (const Node& node : product.parent()->nodes) {
      if (&node != &product && !stages.place(node)) return std::nullopt;
    }
    if (stages.any_wide(product.parent()->yields)) return std::nullopt;
    return stages;
  }

  bool is_computed_in(int loop, Value value) const {
    const auto found = places_.find(value);
    return found != places_.end() && found->second.is_by_row && found->second.loop == loop;
  }

  Rows rows;
  /// For each loop, the nodes that read a wide value and give a narrow one.
  std::map<int, std::vector<const Node*>> exits;

 private:
  struct Place {
    int loop;        // the last that it waits for
    bool is_by_row;  // whether that loop can compute it chunk by chunk
  };

  explicit Stages(const Node& product)
      : rows(product.result()), places_{{product.result(), {0, true}}}, wide_{product.result()} {}

  bool any_wide(const Values& values) const {
    return std::ranges::any_of(values, [&](Value x) { return wide_.contains(x); });
  }

  /// The last loop that the values wait for, or -1.
  int last_loop(const Values& values) const {
    int loop = -1;
    for (Value x : values) {
      if (places_.contains(x)) loop = std::max(loop, places_.at(x).loop);
    }
    return loop;
  }

  bool place(const Node& node) {
    const Values operands = inputs(node);
    const int last = last_loop(operands);
    if (last < 0) return true;
    const std::optional<RowUse> use = rows.use_by(node);
    if (!use) {
      for (Value result : node.results()) places_[result] = {last, false};
      if (!any_wide(operands)) return true;
      // Only a product that sums over rows will accept this one.
      wide_.insert(node.results().begin(), node.results().end());
      return node.is(kTranspose);
    }
    int loop = last_loop(use->whole) + 1;
    for (Value x : use->by_row) {
      if (!places_.contains(x)) continue;
      if (wide_.contains(x) && !places_.at(x).is_by_row) return false;
      loop = std::max(loop, places_.at(x).loop + (places_.at(x).is_by_row ? 0 : 1));
    }
    const bool keeps_rows = use->kind == RowUse::Kind::kKeepsRows;
    places_[node.result()] = {loop, keeps_rows};
    if (any_wide(use->by_row) && keeps_rows && rows.is_wide(node.result())) {
      wide_.insert(node.result());
    } else if (any_wide(use->by_row)) {
      exits[loop].push_back(&node);
    }
    return !any_wide(use->whole);
  }

  std::unordered_map<Value, Place> places_;
  ValueSet wide_;  // what must never be computed whole
};

/// One loop over chunks, at the region's end.
class ChunkLoop {
 public:
  ChunkLoop(const Stages& stages, int index, int64_t height)
      : stages_(stages),
        rows_(stages.rows),
        index_(index),
        height_(height),
        scan_(Scan::create(rows_.count() / height, /*reverse=*/false)) {
    scan_.node().notes.choice = {
        .strategy = std::string(ScanChoice::kStepwise),
        .reason = strf("the memory budget has room for {} at a time", counted(height, "row")),
        .chunk_rows = height};
  }

  /// The node's result, from this loop.
  Value add_exit(const Node& node) {
    const Value result = node.result();
    const RowUse use = rows_.use_by(node).value();
    if (use.kind == RowUse::Kind::kKeepsRows) {
      return reshape(scan_.add_emit(chunk_of(result)).named(result.name()), result.shape());
    }
    const size_t total = add_zero_carry(result.type());
    const InsertionPoint inside(scan_.body());
    scan_.next(total) = scan_.carry(total) + term_of(node, chunks_of(use.by_row));
    return scan_.final(total).named(result.name());
  }

 private:
  size_t add_zero_carry(const Type& type) {
    const InsertionPoint before(scan_.node());
    return scan_.add_carry(zeros(type));
  }

  static Value term_of(const Node& node, const Values& x) {
    const Value term = is_matmul(node)            ? matmul(transpose(x[0]), x[1])
                       : node.result().rank() > 0 ? sum(x[0], {0})
                                                  : sum(x[0]);
    return term.named(node.result().name());
  }

  Values chunks_of(Values values) {
    for (Value& value : values) value = chunk_of(value);
    return values;
  }

  /// [height, anything]
  Value chunk_of(Value value) {
    if (const auto found = chunks_.find(value); found != chunks_.end()) return found->second;
    const std::optional<RowUse> use = value.node() ? rows_.use_by(*value.node()) : std::nullopt;
    const bool is_computed = use && use->kind == RowUse::Kind::kKeepsRows &&
                             (rows_.is_wide(value) || stages_.is_computed_in(index_, value));
    const Value chunk = is_computed ? compute(*value.node(), chunks_of(use->by_row)) : read(value);
    if (chunk.name().empty()) chunk.named(value.name());
    return chunks_[value] = chunk;
  }

  Shape chunk_shape(Value value) const { return {height_, count(value) / rows_.count()}; }

  Value read(Value value) {
    const InsertionPoint before(scan_.node());
    return scan_.add_sequence(reshape(value, joined({scan_.steps()}, chunk_shape(value))));
  }

  Value compute(const Node& node, const Values& x) {
    const InsertionPoint inside(scan_.body());
    const Type type{node.result().dtype(), chunk_shape(node.result())};
    if (node.is(kReshape)) return x[0];
    if (node.is(kIota)) return iota(type, 1);
    if (node.is(kBroadcast)) return broadcast(x.empty() ? repeated_part(node) : x[0], type.shape);
    if (is_matmul(node)) return matmul(x[0], node.operand(1));
    if (node.is(kPick)) return reshape(pick(x[0], reshape(x[1], {height_})), type.shape);
    if (Reducer::of(node)) {
      return reshape(create(node.op(), x, {{"axes", Axes{1}}}).result(), type.shape);
    }
    return create(node.op(), x, node.attributes, type).result();
  }

  /// The row or the column that a broadcast repeats.
  Value repeated_part(const Node& node) {
    const InsertionPoint before(scan_.node());
    const Value source = node.operand(0);
    if (Rows::is_row(source)) return reshape(source, {count(source)});
    return read(broadcast(source, joined(without_last(node.result().shape()), {1})));
  }

  const Stages& stages_;
  const Rows& rows_;
  int index_;
  int64_t height_;
  Scan scan_;
  ValueMap chunks_;
};

/// Moves nodes earlier, as few as it takes for each to come before its uses.
void restore_order(Region& region) {
  ValueSet defined(region.arguments().begin(), region.arguments().end());
  for (auto next = region.nodes.begin(); next != region.nodes.end();) {
    const Values needed = inputs(*next);
    const auto late = std::ranges::find_if(needed, [&](Value x) { return !defined.contains(x); });
    if (late == needed.end()) {
      defined.insert(next->results().begin(), next->results().end());
      ++next;
    } else {
      region.nodes.splice(next, region.nodes, late->node()->position());
      --next;
    }
  }
}

/// The most rows that divide the product's and fit, or 0 if it needs no chunks.
int64_t chunk_height(const Node& node, int64_t most_bytes) {
  if (!is_matmul(node) || last_extent(node.result()) <= last_extent(node.operand(0))) return 0;
  const int64_t row_bytes = last_extent(node.result()) * byte_size(node.result().dtype());
  const Rows rows(node.result());
  int64_t height = std::max<int64_t>(most_bytes / row_bytes, 1);
  if (height >= rows.count() || rows.use_by(node).value().kind != RowUse::Kind::kKeepsRows)
    return 0;
  while (rows.count() % height != 0) --height;
  return height;
}

bool chunk_one(Region& region, int64_t most_bytes) {
  for (const Node& node : region.nodes) {
    const int64_t height = chunk_height(node, most_bytes);
    const std::optional<Stages> stages = height > 0 ? Stages::of(node) : std::nullopt;
    if (!stages || stages->exits.empty()) continue;
    ValueMap replacements;
    const InsertionPoint end(region);
    for (const auto& [index, exits] : stages->exits) {
      ChunkLoop loop(*stages, index, height);
      for (const Node* exit : exits) replacements[exit->result()] = loop.add_exit(*exit);
    }
    replace_uses(region, replacements);
    restore_order(region);
    return true;
  }
  return false;
}

void run(Module& module, const CompileOptions& options) {
  if (!options.memory_budget) return;
  const int64_t most_bytes = *options.memory_budget / 8 >> options.rank(kChunkKnob);
  for (Function& function : module.functions) chunk_wide_products(function, most_bytes);
}

const RegisteredPass kPass({
    .name = "chunk-wide-products",
    .summary = "under --memory-budget, compute a huge product a few rows at a time",
    .run = run,
});

}  // namespace

void chunk_wide_products(Function& function, int64_t most_bytes) {
  if (awaits_differentiation(function.body)) return;
  while (chunk_one(function.body, most_bytes)) simplify(function);
}

}  // namespace lmc
