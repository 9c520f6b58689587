#include "compiler/scan/persistent/recurrence.h"

#include <algorithm>
#include <ranges>

#include "compiler/ir/origin.h"
#include "compiler/ops/ops.h"

namespace lmc {
namespace {

constexpr size_t kMaxWidths = 8;

/// The sum over each row of (x - centre)^2, where a row has one centre.
struct SquaredDistances {
  Value x;
  Value centre;  // [batch, 1]

  static std::optional<SquaredDistances> of(const Node& node) {
    if (!node.is(kReduceSum) || node.axes("axes") != Axes{1}) return std::nullopt;
    const Node* square = node.operand(0).made_by(kMultiply);
    if (!square || square->operand(0) != square->operand(1)) return std::nullopt;
    const Node* distance = square->operand(0).made_by(kSubtract);
    const Node* repeat = distance ? distance->operand(1).made_by(kBroadcast) : nullptr;
    if (!repeat || repeat->operand(0).shape() != Shape{node.result().shape()[0], 1}) {
      return std::nullopt;
    }
    return SquaredDistances{distance->operand(0), repeat->operand(0)};
  }
};

class RecurrenceBuilder : ElementBuilder {
 public:
  RecurrenceBuilder(Scan scan, Memory& memory, const Storage* storage)
      : ElementBuilder(memory), scan_(scan), segments_(scan), storage_(storage) {}

  Recurrence build() {
    if (scan_.carry_count() == 0) throw Unfit("it has no carry");
    result_.steps = scan_.steps().bound();
    if (result_.steps == 0) throw Unfit("it has no steps");
    result_.node = &scan_.node();
    result_.reverse = scan_.reverse();

    for (size_t i = 0; i < scan_.carry_count(); ++i) {
      if (scan_.carry(i).rank() > 0) rows_ = scan_.carry(i).shape()[0];
    }
    result_.rows = rows_.bound();
    result_.time = graph_.variable(scan_.steps());
    result_.row = graph_.variable(rows_);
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
      if (node.is(kReduceSum) && node.axes("axes") == Axes{1}) sums.emplace(node.operand(0), &node);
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
    const ScalarId count = graph_.constant(x.shape()[1].extent(), x.dtype());
    const ScalarId apart =
        graph_.apply("{0} / {1} - {2}", {sum, count, element(centre, {at[0], {}})}, x.dtype());
    return graph_.apply("{0} + {1} * {2} * {2}", {moments[1].scalar, count, apart}, x.dtype());
  }

  Recurrence::Exchange exchange_for(const Node& node) {
    const Value operand = node.operand(0);
    Recurrence::Exchange exchange{.dtype = operand.dtype(), .level = 1};
    if (operand.rank() != 2) {
      throw Unfit("{} works on {}, not on [batch, units]", as_written(node), operand.shape());
    }
    if (!operand.type().is_float()) {
      throw Unfit("{} reduces integers, and this kernel only floats", as_written(node));
    }
    if (node.is(kContract)) {
      if (scan_.body().defines(node.operand(1))) {
        throw Unfit("the weights of {} change from step to step", as_written(node));
      }
      const View weights = view_of(node.operand(1));
      exchange.weights = {graph_.input(weights.base, weights.dtype), weights.offset.extent(),
                          weights.strides[0].extent(), weights.strides[1].extent()};
    } else if (node.axes("axes") == Axes{1} && !is_short_float(operand.dtype())) {
      exchange.reducer = Reducer::of(node);
    } else {
      throw Unfit("{} is not an f32 or f64 reduction of each row", as_written(node));
    }
    for (Segment segment : segments_of(operand)) {
      const ScalarId scalar = element(operand, own_element(operand, segment));
      exchange.operand.push_back({segment, scalar});
      exchange.level = std::max(exchange.level, graph_[scalar].level + 1);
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

  ScalarId find_part(const std::vector<Part>& parts, Value value, const Indices& at) {
    for (const Part& part : parts) {
      if (own_element(value, part.segment) == at) return part.scalar;
    }
    throw Unfit("it moves elements of {} between rows or units", as_written(value));
  }

  std::vector<Segment> segments_of(Value value) const {
    if (value.rank() > 2 || (value.rank() > 0 && value.shape()[0] != rows_) ||
        value.type().elements() == 0) {
      throw Unfit("{} is {}, not [batch, units] with a batch of {}", as_written(value),
                  value.type(), rows_);
    }
    return value.rank() == 2 ? segments_.of(value) : std::vector<Segment>{{0, 1}};
  }

  Indices own_element(Value value, Segment segment) {
    Indices at{position(result_.row), position(unit(segment.width)) + segment.start};
    at.resize(value.rank());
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
    return graph_.external(
        dtype, graph_.bits_of({result_.time, result_.row, result_.state, unit(segment.width)}),
        level);
  }

  View view_of(Value value) const {
    return storage_ ? storage_->view(value) : View::dense(Memory::kFaultBuffer, value.type());
  }

  Scan scan_;
  Segments segments_;
  const Storage* storage_;  // null for a sketch
  Dim rows_ = 1;
  Recurrence result_;
  std::unordered_map<Value, std::vector<Part>> carries_;
  std::map<const Node*, size_t> exchanges_;
  std::map<const Node*, const Node*> sum_beside_;  // each sum of squared distances
};

}  // namespace

Recurrence Recurrence::of(Scan scan, const Storage& storage) {
  return RecurrenceBuilder(scan, storage.memory(), &storage).build();
}

Recurrence Recurrence::sketch(Scan scan) {
  Memory unused;
  return RecurrenceBuilder(scan, unused, nullptr).build();
}

}  // namespace lmc
