#include "compiler/scan/local/gpu/build_program.h"

#include <algorithm>
#include <utility>

#include "compiler/kernel/elements.h"
#include "compiler/kernel/literal.h"
#include "compiler/ops/checks.h"
#include "compiler/ops/ops.h"
#include "compiler/scan/local/gpu/threads.h"

namespace lmc {
namespace {

using Writes = std::vector<BlockProgram::Write>;

/// The nest's loops that are the grid, the outermost first. Each passes the stacks of the next
/// straight on.
std::vector<Scan> grid_of(Scan nest) {
  std::vector<Scan> loops{nest};
  while (true) {
    std::vector<Node*> inner;
    bool reads_a_stack = false;
    for (Node& node : loops.back().body().nodes) {
      if (node.is(kScan)) inner.push_back(&node);
      reads_a_stack |= std::ranges::any_of(node.operands, [](Value x) { return x.made_by(kScan); });
    }
    if (inner.size() != 1 || reads_a_stack || Scan(*inner[0]).carry_count() > 0) return loops;
    loops.emplace_back(*inner[0]);
  }
}

bool is_sum_of_products(Value value) {
  return value.made_by(kAdd) && std::ranges::all_of(value.node()->operands, [](Value term) {
           return term.made_by(kContract) || is_sum_of_products(term);
         });
}

/// A view that starts `offset` elements later.
struct Place {
  View view;
  Index offset;

  Place at(const Index& time) const {
    View slot = view;
    slot.extents.erase(slot.extents.begin());
    slot.strides.erase(slot.strides.begin());
    return {slot, offset + time * view.strides[0]};
  }
};

using Copies = std::vector<std::pair<Value, Place>>;

/// Takes views and concats apart, so that each piece is computed in its own layout.
void add_pieces(Value value, const Place& place, Copies& copies) {
  const Node* node = value.node();
  const auto go_on = [&](Value piece, const View& view) {
    add_pieces(piece, {view, place.offset}, copies);
  };
  if (value.type().elements() == 0) return;
  if (value.made_by(kTranspose)) {
    go_on(node->operand(0), place.view.transposed(inverted(node->axes("permutation"))));
  } else if (value.made_by(kConcat)) {
    const int64_t axis = node->integer("axis");
    for (Dim start = 0; const Value piece : node->operands) {
      go_on(piece, place.view.sliced(axis, start, piece.shape()[axis]));
      start = start + piece.shape()[axis];
    }
  } else if (value.made_by(kReshape) && place.view.reshaped(node->operand(0).shape())) {
    go_on(node->operand(0), place.view.reshaped(node->operand(0).shape()).value());
  } else {
    copies.emplace_back(value, place);
  }
}

class ProgramBuilder : ElementBuilder {
 public:
  ProgramBuilder(Scan nest, const Storage& storage)
      : ElementBuilder(storage.memory()),
        storage_(storage),
        grid_(grid_of(nest)),
        placements_(task(), nest.node().notes.choice.value()),
        program_{.threads = placements_.threads(),
                 .workers = placements_.workers(),
                 .thread = graph_.variable(program_.threads),
                 .worker = has_helpers() ? graph_.variable(program_.workers) : program_.thread},
        threads_(graph_, program_.thread, program_.worker) {}

  BlockProgram build() {
    for (const Value stack : grid_.front().node().results())
      destinations_[stack].push_back({*storage_.home(stack)});
    Copies copies;
    for (const Scan loop : grid_) {
      leave_to_loops(copies);
      program_.task.push_back(graph_.variable(loop.steps()));
      loops_[&loop.body()] = {0, Index::of(program_.task.back())};
      std::ranges::move(copies_of_emits(loop), std::back_inserter(copies));
    }
    add_body(task(), std::move(copies), {});
    program_.graph = std::move(graph_);
    return std::move(program_);
  }

 private:
  struct LoopOfRegion {
    size_t number;
    Index time;
  };

  Region& task() const { return grid_.back().body(); }
  bool has_helpers() const { return placements_.workers() < placements_.threads(); }

  void add(const Region& region, BlockProgram::Statement statement) {
    program_.loops[loops_.at(&region).number].body.push_back(std::move(statement));
  }

  // Loops.

  Copies copies_of_emits(Scan scan) {
    Copies copies;
    for (size_t i = 0; i < scan.emit_count(); ++i) {
      for (const Place& place : destinations_[scan.stacked(i)])
        add_pieces(scan.emit(i), place.at(loops_.at(&scan.body()).time), copies);
    }
    return copies;
  }

  /// A loop of the grid or over spans writes each slot of its stacks itself.
  void leave_to_loops(Copies& copies) {
    std::erase_if(copies, [&](const auto& copy) {
      const Value value = copy.first;
      if (!value.made_by(kScan) || is_held(value) || placements_.is_step(*value.node()->body))
        return false;
      destinations_[value].push_back(copy.second);
      return true;
    });
  }

  /// Besides the copies, the caller will ask for `wanted`.
  void add_body(Region& region, Copies copies, Values wanted) {
    leave_to_loops(copies);
    for (const auto& copy : copies) wanted.push_back(copy.first);
    for (const Node& node : region.nodes) {
      if (node.is(kScan)) std::ranges::copy(inputs(node), std::back_inserter(wanted));
    }
    const ValueSet read = reachable(wanted, [](Value x) {
      return x.node() && !x.made_by(kScan) ? inputs(*x.node()) : Values();
    });
    for (Node& node : region.nodes) {
      if (node.is(kScan)) add_loop(Scan(node), read);
    }
    for (const auto& [value, place] : copies) write_out(value, place, region);
  }

  void add_loop(Scan scan, const ValueSet& read) {
    Region& body = scan.body();
    const Region& outside = *scan.node().parent();
    if (placements_.is_step(body) && !placements_.is_step(outside)) stage_sequences(scan);
    const size_t parent = loops_.at(&outside).number;
    const size_t number = program_.loops.size();
    BlockProgram::Loop& loop = program_.loops.emplace_back(BlockProgram::Loop{
        .parent = parent,
        .depth = program_.loops[parent].depth + 1,
        .time = graph_.variable(may_vanish(scan.steps()) ? scan.steps() + 1 : scan.steps()),
        .steps = scan.steps(),
        .reverse = scan.reverse()});
    loops_[&body] = {number, Index::of(loop.time)};

    Values wanted;
    for (size_t i = 0; i < scan.carry_count(); ++i) {
      held_[scan.carry(i)] = externals(scan.carry(i));
      held_[scan.final(i)] = externals(scan.carry(i));
      wanted.push_back(scan.next(i));
    }
    for (size_t i = 0; i < scan.emit_count(); ++i) {
      if (read.contains(scan.stacked(i))) wanted.push_back(scan.emit(i));
    }
    add_body(body, copies_of_emits(scan), wanted);
    for (size_t i = 0; i < scan.carry_count(); ++i) add_carry(scan, i, loop);
    for (size_t i = 0; i < scan.emit_count(); ++i) {
      if (!read.contains(scan.stacked(i))) continue;
      const Held emit = terms_of(scan.emit(i), placements_.of_terms(scan.emit(i), body));
      const Shelf shelf = add_shelf(emit, scan.steps().bound(), outside);
      add(body, {threads_.shelve(emit, shelf, Index::of(loop.time))});
      shelves_.emplace(scan.stacked(i), shelf);
    }
    add(outside, {.loop = number});
  }

  Held externals(Value carry) {
    Held held{placements_.of_held(carry)};
    while (std::ssize(held.scalars) < held.layout.registers())
      held.scalars.push_back(graph_.external(carry.dtype(), 0, 0));
    return held;
  }

  void add_carry(Scan scan, size_t index, BlockProgram::Loop& loop) {
    const Held& current = held_.at(scan.carry(index));
    const Held initial = terms_of(scan.initial(index), current);
    const Held next = terms_of(scan.next(index), current);
    for (size_t i = 0; i < current.scalars.size(); ++i) {
      loop.carries.push_back({initial.scalars[i], current.scalars[i], next.scalars[i],
                              held_.at(scan.final(index)).scalars[i]});
    }
  }

  // Memory.

  void stage_sequences(Scan scan) {
    for (size_t i = 0; i < scan.sequence_count(); ++i) {
      const Value base = base_of(scan.sequence(i));
      const bool is_at_hand =
          base.region() != scan.node().parent() || base.made_by(kScan) || base.made_by(kConstant);
      if (!is_at_hand) share(base);
    }
  }

  // Tensor cores' lanes go down eight rows, which must start in different banks.
  int64_t gap_after(int64_t elements) const {
    return placements_.has_tiles() && elements % kTile == 0 ? 8 : 0;
  }

  int add_array(DType dtype, int64_t elements, const Region& region) {
    const Address nowhere{.buffer = -1 - static_cast<BufferId>(program_.arrays.size())};
    const int argument = graph_.output(nowhere, dtype);
    program_.arrays[argument] = {loops_.at(&region).number, elements * byte_size(dtype)};
    return argument;
  }

  Shelf add_shelf(const Held& held, int64_t slots, const Region& region) {
    Shelf shelf{0, held.layout, held.pending & ~kLaneBits, held.reducer};
    if (slots > 1) shelf.gap = gap_after(shelf.slot_elements());
    shelf.argument =
        add_array(graph_[held.scalars[0]].dtype, slots * shelf.slot_elements(), region);
    return shelf;
  }

  /// Puts the value in an array, row by row.
  View in_array(Value value, DType dtype) {
    Shape room = to_shape(bounds_of(value.shape()));
    if (!room.empty()) room.back() = room.back() + gap_after(room.back().extent());
    const int argument = add_array(dtype, product(room).extent(), *value.region());
    const View view{graph_.arguments()[argument].address, dtype, 0, value.shape(),
                    row_major_strides(room)};
    Copies copies;
    add_pieces(value, {view}, copies);
    for (const auto& [piece, place] : copies) write(piece, place, *value.region());
    return view;
  }

  const View& share(Value value) {
    if (const auto found = shared_.find(value); found != shared_.end()) return found->second;
    const View view = in_array(value, value.dtype());
    return shared_[value] = view;
  }

  // The rows of a tile are too short for the GPU's memory, so they are joined in an array first.
  void write_out(Value value, const Place& place, const Region& region) {
    if (!placements_.has_tiles() || &region == &task() || value.region() != &region ||
        !placements_.of(value, region).is_for_workers) {
      write(value, place, region);
      return;
    }
    const DType dtype = place.view.dtype;
    const View rows = dtype == value.dtype() ? share(value) : in_array(value, dtype);
    write(ThreadLayout::dense(value.shape(), program_.threads, false), place, region,
          [&](const Indices& at) { return graph_.load(rows, at); });
  }

  void write(Value value, const Place& place, const Region& region) {
    write(placements_.of(value, region), place, region, [&](const Indices& at) {
      const ScalarId scalar = element(value, at);
      const DType dtype = place.view.dtype;
      return dtype == value.dtype() ? scalar : graph_.apply("{0}", {scalar}, dtype);
    });
  }

  void write(const ThreadLayout& layout, const Place& place, const Region& region,
             const std::function<ScalarId(const Indices&)>& element_at) {
    const int argument = graph_.output(place.view.base, place.view.dtype);
    Writes writes;
    for (int64_t i = 0; i < layout.registers(); ++i) {
      const Indices at = threads_.element_in(layout, i);
      const Index index = graph_.noted(graph_.locate(place.view, at) + place.offset);
      writes.push_back({{argument, index, element_at(at)}, threads_.owns(layout, i)});
    }
    add(region, {std::move(writes)});
  }

  // Elements.

  std::optional<ScalarId> leaf(Value value, const Indices& at) override {
    const auto loop = loops_.find(value.region());
    if (loop == loops_.end()) {
      const View* home = storage_.home(value);
      return home ? std::optional(graph_.load(*home, at)) : std::nullopt;
    }
    if (is_held(value)) return held_element(value, at);
    if (value.made_by(kScan))
      return threads_.fetch(shelves_.at(value), at[0], {at.begin() + 1, at.end()});
    const bool is_in_step = placements_.is_step(*value.region());
    if (!is_in_step && is_read_by_tiles(value, at)) return staged_element(value, at);
    if (is_in_step ? comes_from_other_threads(value, at)
                   : shared_.contains(value) || is_sum_of_other_tiles(value, at))
      return graph_.load(share(value), at);
    if (!value.node()) {
      Indices now = at;
      now.insert(now.begin(), loop->second.time);
      return element(value.region()->owner->operand(value.index()), now);
    }
    if (!value.made_by(kAdd) || !value.type().is_float()) return std::nullopt;
    const Values& terms = value.node()->operands;
    const bool is_product_last = terms[1].made_by(kMultiply) != nullptr;
    return plus(element(terms[is_product_last ? 0 : 1], at), terms[is_product_last ? 1 : 0], at);
  }

  bool comes_from_other_threads(Value value, const Indices& at) {
    if (const Node* concat = value.made_by(kConcat))
      return !at[concat->integer("axis")].terms.empty();
    return placements_.is_worth_sharing(value) &&
           !threads_.register_of(placements_.of(value, *value.region()), at);
  }

  // Their elements lie scattered, so a span's input comes through shared memory.
  bool is_read_by_tiles(Value value, const Indices& at) {
    return placements_.has_tiles() && !value.node() && task().defines(value) &&
           value.region() != &task() &&
           !threads_.register_of(placements_.of(value, *value.region()), at);
  }

  // It takes half the room if it was widened from 16 bits.
  ScalarId staged_element(Value input, const Indices& at) {
    if (!staged_.contains(input)) {
      const ScalarId first =
          element(input, threads_.element_in(placements_.of(input, *input.region()), 0));
      const View view = in_array(input, graph_[graph_.before_widening(first)].dtype);
      staged_.emplace(input, view);
    }
    const View& view = staged_.at(input);
    const ScalarId loaded = graph_.load(view, at);
    return view.dtype == input.dtype() ? loaded : graph_.apply("{0}", {loaded}, input.dtype());
  }

  // One array then serves for all its terms.
  bool is_sum_of_other_tiles(Value value, const Indices& at) {
    return is_sum_of_products(value) &&
           !threads_.register_of(placements_.of(value, *value.region()), at);
  }

  ScalarId held_element(Value value, const Indices& at) {
    const Held& held = held_of(value);
    const std::optional<int64_t> own = register_of(value, at);
    if (own && (held.pending & ~kLaneBits) == 0) return threads_.finished(held, *own);
    if (!shelves_.contains(value)) {
      const Shelf shelf = add_shelf(held, 1, *value.region());
      add(*value.region(), {threads_.shelve(held, shelf, {})});
      shelves_.emplace(value, shelf);
    }
    return threads_.fetch(shelves_.at(value), {}, at);
  }

  // Helpers skip the steps, so they lack even a value that all workers have whole.
  std::optional<int64_t> register_of(Value value, const Indices& at) {
    const ThreadLayout& layout = held_of(value).layout;
    const bool may_be_missing = has_helpers() && layout.is_for_workers && layout.bits() == 0 &&
                                !placements_.is_step(*value.region());
    return may_be_missing ? std::nullopt : threads_.register_of(layout, at);
  }

  const Held& held_of(Value value) {
    if (const auto found = held_.find(value); found != held_.end()) return found->second;
    const Node& node = *value.node();
    Held held = is_product(node) ? multiplied(node) : folded_within_threads(node);
    return held_[value] = std::move(held);
  }

  Held multiplied(const Node& node) {
    Held held{placements_.of_held(node.result())};
    std::vector<std::string> matrices;
    std::vector<ScalarId> loads;
    for (Value x : node.operands) {
      const bool is_by_columns = x.made_by(kTranspose) != nullptr;
      const View view = share(is_by_columns ? x.node()->operand(0) : x);
      const int argument = graph_.input(view.base, view.dtype);
      program_.arrays.at(argument).is_multiplied = true;
      matrices.push_back(strf("Stored<{}, {}, {}>{{a{}}}", type_name(view.dtype), view.strides[0],
                              is_by_columns, argument));
      loads.push_back(graph_.load(argument, {}));
    }
    const auto [down, across] = std::pair(held.layout.spreads[0], held.layout.spreads[1]);
    const ScalarId tiles =
        graph_.apply(strf("{}{}, {}, {}, {}, {}>({})", BlockProgram::kMatmul, down.registers(),
                          across.registers(), node.operand(1).shape()[0], down.threads() / 8,
                          across.threads() / 4, join(matrices, ", ")),
                     loads, DType::kF32);
    for (int64_t i = 0; i < held.layout.registers(); ++i) {
      const std::string pattern =
          strf("{{0}}.sums[{}][{}]", i / across.registers(), i % across.registers());
      held.scalars.push_back(graph_.apply(pattern, {tiles}, DType::kF32));
    }
    return held;
  }

  Held folded_within_threads(const Node& node) {
    const Value terms = node.operand(0);
    const Axes& axes = node.axes("axes");
    const ThreadLayout layout = placements_.of(terms, *node.parent());
    Held held{placements_.of_held(node.result()), {}, Reducer::of(node).value()};
    std::vector<std::optional<ScalarId>> results(held.layout.registers());
    for (int64_t i = 0; i < layout.registers(); ++i) {
      const Indices at = threads_.element_in(layout, i);
      int64_t number = 0;
      for (int64_t axis = 0; const int64_t place : layout.coordinates(i)) {
        if (std::ranges::count(axes, axis) == 0)
          number = number * layout.spreads[axis].registers() + place;
        ++axis;
      }
      std::optional<ScalarId>& result = results[number];
      const std::optional<ScalarId> is_inside = threads_.is_inside(layout, i, axes);
      if (result && !is_inside && node.is(kReduceSum)) {
        result = plus(*result, terms, at);
        continue;
      }
      const ScalarId term = only_if(is_inside, element(terms, at), held.reducer.identity);
      result = result ? graph_.apply(held.reducer.pattern, {*result, term}, terms.dtype()) : term;
    }
    for (const std::optional<ScalarId>& result : results) held.scalars.push_back(result.value());
    return held;
  }

  Held terms_of(Value value, const InRegisters& placement) {
    Held held{placement};
    held.reducer.pattern = kAdd.formula(value.dtype());
    for (int64_t i = 0; i < placement.layout.registers(); ++i) {
      const Indices at = threads_.element_in(placement.layout, i);
      held.scalars.push_back(add_terms({}, value, at, placement.pending));
    }
    return held;
  }

  /// Adds this thread's part of the element, one term after another.
  ScalarId add_terms(std::optional<ScalarId> sum, Value value, const Indices& at,
                     uint32_t pending) {
    const Node* node = value.node();
    const bool is_own = loops_.contains(value.region());
    if (is_own && node && is_view(*node))
      return add_terms(sum, node->operand(0), source_of_view(*node, at), pending);
    if (is_own && value.made_by(kAdd) && placements_.is_used_once(value) &&
        (pending != 0 || sum || !node->operand(0).made_by(kMultiply)))
      return add_terms(add_terms(sum, node->operand(0), at, pending), node->operand(1), at,
                       pending);
    if (pending == 0) return sum ? plus(*sum, value, at) : element(value, at);

    const bool is_part = is_own && is_held(value) && held_of(value).pending == pending &&
                         held_of(value).reducer.identity == 0;
    const std::optional<int64_t> own =
        is_part ? threads_.register_of(held_of(value).layout, at) : std::nullopt;
    const ScalarId term = own ? held_of(value).scalars[*own]
                              : only_if(threads_.is_first_in(pending), element(value, at), 0);
    return sum ? graph_.apply(kAdd.formula(value.dtype()), {*sum, term}, value.dtype()) : term;
  }

  /// A product is fused into the sum.
  ScalarId plus(ScalarId sum, Value term, const Indices& at) {
    const DType dtype = term.dtype();
    const Node* product = term.made_by(kMultiply);
    if (!product || !is_float(dtype) || is_short_float(dtype) || !loops_.contains(term.region()) ||
        shared_.contains(term) || placements_.is_worth_sharing(term))
      return graph_.apply(kAdd.formula(dtype), {sum, element(term, at)}, dtype);
    const ScalarId a = element(product->operand(0), at);
    return graph_.apply("fma({0}, {1}, {2})", {a, element(product->operand(1), at), sum}, dtype);
  }

  ScalarId only_if(std::optional<ScalarId> condition, ScalarId value, double otherwise) {
    if (!condition) return value;
    const DType dtype = graph_[value].dtype;
    return graph_.apply("{0} ? {1} : {2}", {*condition, value, graph_.constant(otherwise, dtype)},
                        dtype);
  }

  const Storage& storage_;
  std::vector<Scan> grid_;
  Placements placements_;
  BlockProgram program_;
  Threads threads_;
  std::map<const Region*, LoopOfRegion> loops_;
  std::unordered_map<Value, std::vector<Place>> destinations_;  // of stacks
  std::unordered_map<Value, Held> held_;
  std::unordered_map<Value, Shelf> shelves_;
  std::unordered_map<Value, View> shared_;
  std::unordered_map<Value, View> staged_;
};

}  // namespace

BlockProgram build_program(Scan nest, const Storage& storage) {
  return ProgramBuilder(nest, storage).build();
}

}  // namespace lmc
