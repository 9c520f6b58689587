#include "compiler/scan/persistent/recurrence.h"

#include <algorithm>
#include <ranges>
#include <utility>

#include "compiler/analysis/dataflow.h"
#include "compiler/ir/origin.h"
#include "compiler/ops/checks.h"
#include "compiler/ops/contraction.h"
#include "compiler/ops/ops.h"
#include "compiler/scan/persistent/row_axes.h"

namespace lmc {
namespace {

constexpr size_t kMaxWidths = 8;

bool sums_last_axis(const Node& node) {
  return node.is(kReduceSum) && node.axes("axes") == Axes{node.operand(0).rank() - 1};
}

bool repeats(const Node& node) {
  return node.is(kBroadcast) &&
         node.result().type().elements() != node.operand(0).type().elements();
}

/// The sum over each row of (x - centre)^2, where a row has one centre.
struct SquaredDistances {
  Value x;
  Value centre;  // [batch, 1]

  static std::optional<SquaredDistances> of(const Node& node) {
    if (!sums_last_axis(node)) return std::nullopt;
    const Node* square = node.operand(0).made_by(kMultiply);
    if (!square || square->operand(0) != square->operand(1)) return std::nullopt;
    const Node* distance = square->operand(0).made_by(kSubtract);
    const Node* repeat = distance ? distance->operand(1).made_by(kBroadcast) : nullptr;
    if (!repeat || repeat->operand(0).shape() != joined(node.result().shape(), {1})) {
      return std::nullopt;
    }
    return SquaredDistances{distance->operand(0), repeat->operand(0)};
  }
};

class RecurrenceBuilder : ElementBuilder {
 public:
  RecurrenceBuilder(Scan scan, Memory& memory, const Storage* storage)
      : ElementBuilder(memory),
        scan_(scan),
        axes_(scan),
        segments_(axes_.segments(scan)),
        fed_(fed_by_carries(scan)),
        storage_(storage) {}

  Recurrence build() {
    result_.steps = scan_.steps().bound();
    if (result_.steps == 0) throw Unfit("it has no steps");
    result_.node = &scan_.node();
    result_.reverse = scan_.reverse();

    result_.rows = axes_.batch().bound();
    result_.heads = product(axes_.heads()).extent();
    result_.time = graph_.variable(scan_.steps());
    result_.row = graph_.variable(axes_.batch());
    result_.head = graph_.variable(result_.heads);
    result_.state = graph_.variable(1);
    find_moments();

    for (size_t i = 0; i < scan_.carry_count(); ++i) {
      for (Segment segment : segments_of(scan_.carry(i))) {
        carries_[scan_.carry(i)].push_back({segment, external(scan_.carry(i).dtype(), segment, 0)});
      }
    }
    for (size_t i = 0; i < scan_.carry_count(); ++i) add_carry(i);
    for (size_t i = 0; i < scan_.emit_count(); ++i) add_emit(i);
    result_.graph = std::move(graph_);
    return std::move(result_);
  }

 private:
  using Part = Recurrence::Part;

  void add_carry(size_t index) {
    for (const auto& [segment, current] : carries_[scan_.carry(index)]) {
      const Indices at = own_element(scan_.carry(index), segment);
      result_.carries.push_back(
          {current, element(scan_.initial(index), at), element(scan_.next(index), at)});
      result_.finals.push_back({segment.width, store(scan_.final(index), at, current)});
    }
  }

  void add_emit(size_t index) {
    Value value = scan_.emit(index);
    if (const Node* pad = value.made_by(kPad)) value = pad->operand(0);
    for (Segment segment : segments_of(value)) {
      const Indices at = own_element(value, segment);
      const ScalarId scalar = element(value, at);
      result_.emits.push_back({segment.width, store(scan_.stacked(index), now(at), scalar)});
    }
  }

  Store store(Value result, const Indices& at, ScalarId value) {
    const View view = view_of(result);
    return {graph_.output(view.base, view.dtype), graph_.locate(view, at), value};
  }

  std::optional<ScalarId> leaf(Value value, const Indices& at) override {
    if (vectors_ && vectors_->contains(value)) return gathered(value, at);
    if (!scan_.body().defines(value)) {
      if (const std::optional<View> span = span_of_steps(value)) return graph_.load(*span, at);
      if (storage_ && !storage_->home(value)) return std::nullopt;
      return graph_.load(view_of(value), at);
    }
    const Node* node = value.node();
    if (!node && value.index() >= scan_.carry_count()) {
      return element(scan_.node().operand(value.index()), now(at));
    }
    if (!node) return find_part(carries_[value], value, at);
    if (node->is(kContract) || Reducer::of(*node)) return exchanged(*node, at);
    if (is_opaque(*node)) throw Unfit("its body holds {}", as_written(*node));
    return std::nullopt;
  }

  // Its start goes into the address, so that the spans of a wavefront share their code.
  std::optional<View> span_of_steps(Value value) const {
    if (!storage_ || !scan_.node().notes.choice.value().half || !value.made_by(kSlice))
      return std::nullopt;
    std::optional<View> view = storage_->find_view(value);
    if (view) view = View{view->start(), view->dtype, 0, view->extents, view->strides};
    return view;
  }

  // A variance would wait for its mean. Instead, the exchange that sums a row brings both.
  void find_moments() {
    std::unordered_map<Value, const Node*> sums;
    for (const Node& node : scan_.body().nodes) {
      if (sums_last_axis(node) && axes_.unit_axes(node.operand(0)) == node.axes("axes"))
        sums.emplace(node.operand(0), &node);
      const std::optional<SquaredDistances> distances = SquaredDistances::of(node);
      if (distances && sums.contains(distances->x)) sum_beside_[&node] = sums.at(distances->x);
    }
  }

  const Recurrence::Exchange& exchange_of(const Node& node) {
    if (!exchanges_.contains(&node)) {
      Recurrence::Exchange exchange = exchange_for(node);
      exchanges_[&node] = result_.exchanges.size();
      result_.exchanges.push_back(std::move(exchange));
    }
    return result_.exchanges[exchanges_[&node]];
  }

  ScalarId exchanged(const Node& node, const Indices& at) {
    if (!sum_beside_.contains(&node))
      return find_part(exchange_of(node).results, node.result(), at);
    const auto [x, centre] = SquaredDistances::of(node).value();
    const std::vector<Part> moments = exchange_of(*sum_beside_.at(&node)).results;
    const ScalarId sum = find_part(moments, node.result(), at);
    const ScalarId count = graph_.constant(x.shape().back().extent(), x.dtype());
    Indices of_centre = at;
    of_centre.emplace_back();
    const ScalarId apart =
        graph_.apply("{0} / {1} - {2}", {sum, count, element(centre, of_centre)}, x.dtype());
    return graph_.apply("{0} + {1} * {2} * {2}", {moments[1].scalar, count, apart}, x.dtype());
  }

  Recurrence::Exchange exchange_for(const Node& node) {
    const Value operand = node.operand(0);
    Recurrence::Exchange exchange{.dtype = operand.dtype(), .level = 1};
    Values operands{operand};
    if (node.is(kContract)) {
      exchange.weights = weights_of(node);
    } else {
      exchange.reducer = Reducer::of(node);
      exchange.group = group_of(node.result());
      if (!reduces_rows(node) && exchange.group == 0) operands = vectors_of(node).value();
      if (is_short_float(operand.dtype()) || (exchange.group == 0 && !operand.type().is_float()))
        throw Unfit("{} reduces {}, and this kernel only f32 and f64", as_written(node),
                    operand.dtype());
    }
    for (int64_t start = 0; const Value each : operands) {
      for (Segment segment : segments_of(each)) {
        const ScalarId scalar = element(each, own_element(each, segment));
        exchange.operand.push_back({{start, segment.width}, scalar});
        exchange.level = std::max(exchange.level, graph_[scalar].level + 1);
        start += segment.width;
      }
    }
    if (exchange.group > 0 && exchange.operand.size() > 1)
      throw Unfit("{} works on groups that the step also slices", as_written(node));
    if (operands != Values{operand}) {
      if (exchange.operand.size() != operands.size() || segments_of(node.result()).size() != 1)
        throw Unfit("{} works on parts of its vectors", as_written(node));
      exchange.terms = terms_of(node, operands);
    }
    for (Segment segment : segments_of(node.result())) {
      exchange.results.push_back(
          {segment, external(node.result().dtype(), segment, exchange.level)});
    }
    exchange.has_moments = std::ranges::count(sum_beside_ | std::views::values, &node) > 0;
    if (exchange.has_moments) {
      const Segment one = exchange.results[0].segment;
      exchange.results.push_back({one, external(operand.dtype(), one, exchange.level)});
    }
    return exchange;
  }

  Recurrence::Weights weights_of(const Node& node) {
    const Value x = node.operand(0);
    const std::vector<RowAxes::Axis> axes = axes_.of(x);
    const bool is_for_heads =
        !is_matmul(node) && axes_.heads().size() == 1 && axes[0].role == RowAxes::Role::kHead;
    const Axes units = axes_.unit_axes(x);
    if ((!is_matmul(node) && !is_for_heads) || axes.back().role != RowAxes::Role::kUnit ||
        (!units.empty() && units != Axes{x.rank() - 1}))
      throw Unfit("{} works on {}, not on [batch, units]", as_written(node), x.shape());
    if (scan_.body().defines(node.operand(1)))
      throw Unfit("the weights of {} change from step to step", as_written(node));
    const View weights = view_of(node.operand(1));
    return {graph_.input(weights.base, weights.dtype), weights.offset.extent(),
            weights.strides.end()[-2].extent(), weights.strides.back().extent(),
            is_for_heads ? weights.strides[0].extent() : 0};
  }

  /// Those of its axes that have more than one element. They must be axes of units.
  Axes reduced_axes(const Node& node) const {
    const Axes units = axes_.unit_axes(node.operand(0));
    Axes reduced = node.axes("axes");
    std::erase_if(reduced, [&](int64_t axis) { return node.operand(0).shape()[axis] == 1; });
    if (!std::ranges::includes(units, reduced))
      throw Unfit("{} mixes the rows of the batch", as_written(node));
    return reduced;
  }

  bool reduces_rows(const Node& node) const {
    return reduced_axes(node) == axes_.unit_axes(node.operand(0));
  }

  /// The vectors that the reduction's terms are a formula of, if the state reaches them in no other
  /// way.
  std::optional<Values> vectors_of(const Node& node) const {
    if (axes_.unit_axes(node.operand(0)).size() != 2) return std::nullopt;
    Values vectors;
    bool is_formula = true;
    reachable({node.operand(0)}, [&](Value x) -> Values {
      if (!fed_.contains(x)) return {};
      const Node* source = x.node();
      if (source && repeats(*source)) {
        const Value vector = source->operand(0);
        if (std::ranges::count(vectors, vector) == 0) vectors.push_back(vector);
        is_formula &= vector.dtype() == node.result().dtype();
        return {};
      }
      is_formula &= source && (source->op().is_elementwise() || is_view(*source));
      return is_formula ? source->operands : Values();
    });
    return is_formula && !vectors.empty() ? std::optional(vectors) : std::nullopt;
  }

  /// If the value has an element for each group of a reduction: the units in a group. Else 0.
  int64_t group_of(Value value) {
    const Node* node = value.node();
    if (!node || !scan_.body().defines(value)) return 0;
    if (const auto found = groups_.find(value); found != groups_.end()) return found->second;
    int64_t group = 0;
    if (node->op().is_elementwise() || node->is(kReshape)) {
      for (const Value operand : node->operands) group = std::max(group, group_of(operand));
    } else if (Reducer::of(*node) && !reduces_rows(*node) && !vectors_of(*node)) {
      const Axes reduced = reduced_axes(*node);
      const Axes units = axes_.unit_axes(node->operand(0));
      if (!std::equal(reduced.rbegin(), reduced.rend(), units.rbegin()))
        throw Unfit("{} reduces over units that are not neighbours", as_written(*node));
      group = node->operand(0).type().elements().bound() / value.type().elements().bound();
    }
    return groups_[value] = group;
  }

  Recurrence::Terms terms_of(const Node& node, const Values& vectors) {
    const Value terms = node.operand(0);
    const int64_t reduced = reduced_axes(node).front();
    const Axes units = axes_.unit_axes(terms);
    const int64_t kept = units[units[0] == reduced ? 1 : 0];
    Recurrence::Terms result{.row = graph_.variable(axes_.batch()),
                             .unit = graph_.variable(terms.shape()[kept].extent()),
                             .index = graph_.variable(terms.shape()[reduced].extent())};
    Indices at = in_row(terms, result.row);
    at[kept] = Index::of(result.unit);
    at[reduced] = Index::of(result.index);
    vectors_.emplace();
    for (const Value vector : vectors) vectors_->emplace(vector, vectors_->size());
    terms_row_ = result.row;
    result.term = element_apart(terms, at);
    vectors_.reset();
    return result;
  }

  ScalarId gathered(Value vector, Indices at) {
    Indices units;
    for (const int64_t axis : axes_.unit_axes(vector)) units.push_back(std::exchange(at[axis], {}));
    if (at != in_row(vector, terms_row_))
      throw Unfit("it moves elements of {} between rows", as_written(vector));
    const ScalarId place = graph_.scalar(graph_.flatten(units, axes_.unit_extents(vector)));
    // The row is an operand only so that no other reduction's terms share the scalar.
    return graph_.apply(strf("{}{}, {{0}})", Recurrence::Terms::kOperand, vectors_->at(vector)),
                        {place, terms_row_}, vector.dtype());
  }

  ScalarId find_part(const std::vector<Part>& parts, Value value, const Indices& at) {
    for (const Part& part : parts) {
      if (own_element(value, part.segment) == at) return part.scalar;
    }
    throw Unfit("it moves elements of {} between rows or units", as_written(value));
  }

  std::vector<Segment> segments_of(Value value) {
    const int64_t width = product(axes_.unit_extents(value)).extent();
    if (const int64_t group = group_of(value)) return {{0, width * group}};
    const bool is_vector = axes_.unit_axes(value) == Axes{value.rank() - 1};
    const bool is_followed = is_vector || !axes_.heads().empty();
    return is_followed ? segments_.of(value) : std::vector<Segment>{{0, width}};
  }

  /// Its first unit in that row, and in the thread's head.
  Indices in_row(Value value, ScalarId row) {
    const Indices heads = graph_.unflatten(position(result_.head), axes_.heads());
    Indices at;
    for (const auto [role, head] : axes_.of(value)) {
      at.push_back(role == RowAxes::Role::kBatch  ? position(row)
                   : role == RowAxes::Role::kHead ? heads[head]
                                                  : Index{});
    }
    return at;
  }

  Indices own_element(Value value, Segment segment) {
    Index place = position(unit(segment.width)) + segment.start;
    if (const int64_t group = group_of(value)) place = graph_.quotient(place, group);
    const Indices units = graph_.unflatten(place, axes_.unit_extents(value));
    Indices at = in_row(value, result_.row);
    for (size_t i = 0; const int64_t axis : axes_.unit_axes(value)) at[axis] = units[i++];
    return at;
  }

  Indices now(Indices at) const {
    at.insert(at.begin(), position(result_.time));
    return at;
  }

  Index position(ScalarId variable) const {
    return graph_.extent(variable) == 1 ? Index{} : Index::of(variable);
  }

  ScalarId unit(int64_t width) {
    if (!result_.units.contains(width)) {
      if (result_.units.size() == kMaxWidths) {
        throw Unfit("its values come in more than {} widths", kMaxWidths);
      }
      result_.units[width] = graph_.variable(width);
    }
    return result_.units[width];
  }

  ScalarId external(DType dtype, Segment segment, int level) {
    return graph_.external(dtype,
                           graph_.bits_of({result_.time, result_.row, result_.head, result_.state,
                                           unit(segment.width)}),
                           level);
  }

  View view_of(Value value) const {
    return storage_ ? storage_->view(value) : View::dense(Memory::kFaultBuffer, value.type());
  }

  Scan scan_;
  RowAxes axes_;
  Segments segments_;
  ValueSet fed_;
  const Storage* storage_;  // null for a sketch
  Recurrence result_;
  std::unordered_map<Value, std::vector<Part>> carries_;
  std::map<const Node*, size_t> exchanges_;
  std::map<const Node*, const Node*> sum_beside_;  // each sum of squared distances
  std::unordered_map<Value, int64_t> groups_;
  // While the terms of a reduction are built: its vectors, with their places in its operand.
  std::optional<std::unordered_map<Value, size_t>> vectors_;
  ScalarId terms_row_ = 0;
};

}  // namespace

uint64_t Recurrence::variables_of_terms() const {
  uint64_t bits = 0;
  for (const Exchange& exchange : exchanges) {
    if (const auto& terms = exchange.terms)
      bits |= graph.bits_of({terms->row, terms->unit, terms->index});
  }
  return bits;
}

Recurrence Recurrence::of(Scan scan, const Storage& storage) {
  return RecurrenceBuilder(scan, storage.memory(), &storage).build();
}

Recurrence Recurrence::sketch(Scan scan) {
  Memory unused;
  return RecurrenceBuilder(scan, unused, nullptr).build();
}

}  // namespace lmc
