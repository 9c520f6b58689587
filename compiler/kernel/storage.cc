#include "compiler/kernel/storage.h"

#include <algorithm>
#include <ranges>
#include <set>
#include <utility>

#include "compiler/ir/bounds.h"
#include "compiler/kernel/elements.h"
#include "compiler/kernel/heirs.h"
#include "compiler/kernel/pieces.h"
#include "compiler/ops/array.h"
#include "compiler/ops/checks.h"
#include "compiler/ops/collectives.h"
#include "compiler/ops/contraction.h"
#include "compiler/ops/cudnn_convolution.h"
#include "compiler/ops/ops.h"
#include "compiler/ops/windows.h"
#include "support/error.h"

namespace lmc {
namespace {

// Past these, a value is stored: one that several ops use, one that a broadcast repeats, and any.
constexpr int kMaxSharedLoads = 4;
constexpr int kMaxRepeatedOperations = 2;
constexpr int kMaxOperations = 256;
// A row that is read this often is worth a dense copy.
constexpr int64_t kLeastRepeats = 16;
// Each use of an inlined array repeats its elements in the source.
constexpr int64_t kMaxInlinedElements = 64;

bool has_elements(Value value) { return value.type().elements() != 0; }

bool is_long_array(const Node& node) {
  return node.is(kArray) && node.result().type().elements().extent() > kMaxInlinedElements;
}

// A pad clamps its index and selects.
int own_operations(const Node& node) {
  if (is_view(node) || node.is(kConstant)) return 0;
  return node.is(kPad) ? 2 : 1;
}

// Stores to such a value skip its padding, so it needs memory that starts as zeros and is its own.
bool has_padding(Value value) {
  if (const Node* node = value.made_by(kScan)) {
    return value.index() >= static_cast<size_t>(node->integer("carries")) &&
           node->body->yields[value.index()].made_by(kPad);
  }
  return value.made_by(kPad) != nullptr;
}

// The last axis with more than one element, or -1.
int64_t innermost_axis(const Shape& shape) {
  int64_t axis = std::ssize(shape) - 1;
  while (axis >= 0 && shape[axis] == 1) --axis;
  return axis;
}

bool rounds_to_16_bits(const Node& node) {
  return node.is(kCast) && node.operand(0).dtype() == DType::kF32 &&
         is_short_float(node.result().dtype());
}

bool needs_alignment(const Node& node) {
  return node.is(kPartialSoftmax) || node.is(kCudnnConvolution);
}

bool is_slice(const Node* node) { return node && node->is(kSlice); }

bool shows_windows(Value value) {
  const Node* node = value.node();
  return node && is_view(*node) && (node->is(kStagger) || shows_windows(node->operand(0)));
}

View staggered(View view, const Node& stagger) {
  const int64_t taps = stagger.integer("axis");
  const Dim step = view.strides[taps + 1];
  view.extents = stagger.result().shape();
  view.strides[taps] = view.strides[taps] + step * stagger.integer("dilation");
  view.strides[taps + 1] = step * stagger.integer("stride");
  return view;
}

bool has_overlapping_windows(const Node& node) {
  return node.is(kStagger) && !is_surely_at_most(Window::of(node).span(), node.integer("stride"));
}

// Whether the users are slices that take no more than the value's elements between them.
bool is_shared_out(Value value, const std::vector<Node*>& users) {
  if (!std::ranges::all_of(users, is_slice)) return false;
  int64_t taken = 0;
  for (const Node* slice : users) taken += slice->result().type().elements().bound();
  return taken <= value.type().elements().bound();
}

}  // namespace

Storage::Storage(Function& function, const NamedViews& named, Memory& memory, Loops loops,
                 const Values& joins)
    : named_(named), memory_(memory), loops_(loops), users_(find_users(function.body)) {
  for (Value input : function.body.arguments()) {
    homes_.emplace(input, named.at(input.name()));
    if (std::ranges::count(function.output_names, input.name()) > 0) replaced_inputs_.insert(input);
  }
  for (size_t i = 0; i < function.output_names.size(); ++i) {
    place_in_output(function.body.yields[i], function.output_names[i], function.body.arguments());
  }
  for (const Value whole : joins) place_pieces(whole, function);
  place(function.body, 0);
}

const View* Storage::home(Value value) const {
  const auto found = homes_.find(value);
  return found == homes_.end() ? nullptr : &found->second;
}

std::optional<View> Storage::find_view(Value value) const {
  const std::optional<View> found = try_view(value);
  return found && found->base.buffer >= 0 ? found : std::nullopt;
}

View Storage::view(Value value) const {
  const std::optional<View> found = find_view(value);
  if (!found) throw InternalError("{} is not in memory", value);
  return *found;
}

bool Storage::is_in_place(const Node& node) const { return in_place_.contains(&node); }

// A product writes straight to its output, unless that replaces an input which others may read.
// So does a scan in a stateless plan, where no output is strided.
void Storage::place_in_output(Value result, const std::string& output, const Values& inputs) {
  if (!named_.contains(output)) return;
  const Node* product = result.made_by(kContract);
  const bool is_dense =
      memory_.buffers[named_.at(output).base.buffer].section == Section::kExternal;
  const bool can_write_it = (product && is_opaque(*product)) ||
                            (is_dense && result.made_by(kScan) && !has_padding(result));
  if (users_[result].size() != 1 || std::ranges::count(inputs, output, &Value::name) > 0) return;
  if (can_write_it) {
    homes_.emplace(result, named_.at(output));
  } else if (is_dense) {
    place_stacks_inside(result, named_.at(output));
  }
}

// A value that only rearranges the stacks of local scans needs no kernel, if they are made in its
// place. Those take any strides, and on chip they also round.
bool Storage::find_places_inside(Value value, const View& place, Places& places) const {
  const Node* node = value.node();
  if (!node || home(value) || (!places.empty() && users_.at(value).size() != 1)) return false;
  places.emplace_back(value, place);
  if (node->is(kScan)) {
    return is_local(*node) && value.index() >= Scan(*value.node()).carry_count() &&
           !has_padding(value) && (place.dtype == value.dtype() || is_on_chip(*node));
  }
  if (node->is(kReshape)) {
    const std::optional<View> before = place.reshaped(node->operand(0).shape());
    return before && find_places_inside(node->operand(0), *before, places);
  }
  if (node->is(kTranspose)) {
    const View before = place.transposed(inverted(node->axes("permutation")));
    return find_places_inside(node->operand(0), before, places);
  }
  if (rounds_to_16_bits(*node))
    return place.dtype == value.dtype() && find_places_inside(node->operand(0), place, places);
  if (!node->is(kConcat)) return false;
  const int64_t axis = node->integer("axis");
  Dim end = 0;
  return std::ranges::all_of(node->operands, [&](Value piece) {
    const Dim start = std::exchange(end, end + piece.shape()[axis]);
    return find_places_inside(piece, place.sliced(axis, start, piece.shape()[axis]), places);
  });
}

bool Storage::place_stacks_inside(Value value, const View& place) {
  Places places;
  if (!find_places_inside(value, place, places)) return false;
  homes_.insert(places.begin(), places.end());
  return true;
}

// Stores the last value that the stack alone leads to and can be made inside, so that a matmul
// finds it in order.
void Storage::place_in_whole(Value stack) {
  Values chain{stack};
  while (users_[chain.back()].size() == 1) {
    const Node* user = users_[chain.back()].front();
    if (!user || !(only_rearranges(*user) || user->is(kCast))) break;
    chain.push_back(user->result());
  }
  for (const Value whole : chain | std::views::drop(1) | std::views::reverse) {
    Places places;
    if (may_vanish(whole.type().elements()) ||
        !find_places_inside(whole, View::dense(-1, whole.type()), places))
      continue;
    place_stacks_inside(whole, memory_.allocate(to_string(whole), whole.type(), Section::kScratch));
    return;
  }
}

void Storage::place_like_an_heir(Value stack) {
  const std::vector<Node*>& users = users_[stack];
  if (home(stack) || users.size() != 1 || !users[0] || !users[0]->is(kScan)) return;
  for (const Value heir : find_heirs(Scan(*users[0]), stack)) {
    std::optional<View> place = home(heir) ? home(heir)->reshaped(stack.shape()) : std::nullopt;
    if (!place || place->dtype != stack.dtype()) continue;
    const BufferId output = place->base.buffer;
    const Formula bytes = memory_.buffers[output].size;
    if (memory_.buffers[output].bytes != stack.type().elements().bound() * byte_size(stack.dtype()))
      continue;
    place->base.buffer = memory_.reserve(to_string(stack), bytes, Section::kScratch);
    memory_.buffers.back().heir = output;
    homes_.emplace(stack, *place);
    return;
  }
}

void Storage::place_pieces(Value whole, const Function& function) {
  const Values& pieces = whole.node()->operands;
  const auto can_be_inside = [&](Value piece) {
    const Node* node = piece.node();
    const bool is_stack =
        piece.made_by(kScan) && piece.index() >= Scan(*piece.node()).carry_count();
    return node && is_opaque(*node) && (is_stack || is_matmul(*node)) && !has_padding(piece) &&
           !home(piece) && std::ranges::count(pieces, piece) == 1;
  };
  if (!std::ranges::all_of(pieces, can_be_inside)) return;
  const Values& results = function.body.yields;
  const auto output = std::ranges::find(results, whole);
  const auto has_one_use = [&](Value x) { return users_.at(x).size() == 1; };
  if (output != results.end() && has_one_use(whole) && std::ranges::all_of(pieces, has_one_use)) {
    const auto place = named_.find(function.output_names[output - results.begin()]);
    if (place != named_.end()) homes_.emplace(whole, place->second);
  }
  store(whole);
  Dim start = 0;
  for (const Value piece : pieces) {
    homes_.emplace(piece, homes_.at(whole).sliced(0, start, piece.shape()[0]));
    start = start + piece.shape()[0];
  }
}

void Storage::place(Region& region, size_t loop_depth) {
  find_sole_reductions(region);
  for (Node& node : region.nodes) {
    if (node.is(kLoad)) {
      homes_.emplace(node.result(), named_.at(node.text("global")));
    } else if (node.is(kAllReduce)) {
      place_sums(node);
    } else if (is_opaque(node)) {
      place_opaque(node, loop_depth);
    } else if ((Reducer::of(node) && has_elements(node.operand(0))) || is_long_array(node)) {
      store(node.result());
    } else if (!node.is(kStore)) {
      if (loops_ == Loops::kVectors && loop_depth == 0) place_for_vectors(node);
      place_inlined(node);
    }
  }
}

void Storage::place_opaque(Node& node, size_t loop_depth) {
  if (node.is(kScatterAdd) && can_update_in_place(node)) {
    in_place_.insert(&node);
    homes_.emplace(node.result(), homes_.at(node.operand(0)));
  }
  for (Value result : node.results()) {
    if (node.is(kScan) && is_on_chip(node)) {
      place_in_whole(result);
      place_like_an_heir(result);
    }
    store(result);
  }
  if (node.is(kScan)) {
    place_scan(Scan(node), loop_depth);
  } else if (!node.is(kScatterAdd)) {
    for (Value operand : node.operands) {
      require(operand, is_batched(node)        ? Layout::kMatrices
                       : is_product(node)      ? Layout::kMatrix
                       : needs_alignment(node) ? Layout::kAligned
                                               : Layout::kDense);
    }
  }
}

// The ranks sum in place: where the term lies, if nothing else needs it there.
void Storage::place_sums(const Node& node) {
  for (Value sum : node.results()) {
    const Value term = node.operand(sum.index());
    const View* own = home(term);
    if (own && own->is_dense() && users_.at(term).size() == 1 &&
        memory_.buffers[own->base.buffer].section == Section::kScratch) {
      homes_.emplace(sum, *own);
    }
    store(sum);
  }
}

// It then runs after every other store, so the rows that it adds must not come from a global.
bool Storage::can_update_in_place(const Node& scatter) const {
  const Node* load = scatter.operand(0).made_by(kLoad);
  const std::vector<Node*>& users = users_.at(scatter.result());
  return load && users.size() == 1 && users[0] && users[0]->is(kStore) &&
         users[0]->text("global") == load->text("global") &&
         !cost_of(scatter.operand(1)).reads_global && !cost_of(scatter.operand(2)).reads_global;
}

void Storage::place_scan(Scan scan, size_t loop_depth) {
  if (has_own_kernel(scan.node())) {
    for (const Node& node : scan.body().nodes) {
      if (node.is(kContract) && !scan.body().defines(node.operand(1)))
        require(node.operand(1), Layout::kStrided);
    }
    return;
  }
  for (Value captured : captures(scan.body())) {
    if (cost_of(captured).operations > 0) require(captured, Layout::kStrided);
  }
  for (size_t i = 0; i < scan.carry_count(); ++i) place_carry(scan, i);
  for (size_t i = 0; i < scan.sequence_count(); ++i) {
    require(scan.sequence(i), Layout::kStrided);
    homes_.emplace(scan.slice(i), view(scan.sequence(i)).at_iteration(loop_depth, scan.reverse()));
  }
  for (size_t i = 0; i < scan.emit_count(); ++i) place_emit(scan, i, loop_depth);
  place(scan.body(), loop_depth + 1);
}

// A product's operand that is emitted too is written once, straight to its place in the stack.
void Storage::place_emit(Scan scan, size_t index, size_t loop_depth) {
  const Value emit = scan.emit(index);
  const Node* node = emit.node();
  if (!node || node->parent() != &scan.body()) return;
  const View slot = homes_.at(scan.stacked(index)).at_iteration(loop_depth, scan.reverse());
  if (is_local(scan.node()) && users_.at(emit).size() == 1 && place_stacks_inside(emit, slot))
    return;
  if (is_view(*node) || is_opaque(*node)) return;
  const auto multiplies = [&](const Node* user) {
    return user && user->parent() == &scan.body() &&
           (is_product(*user) || user->is(kCudnnConvolution)) && has_elements(user->result());
  };
  if (std::ranges::any_of(users_[emit], multiplies)) homes_.emplace(emit, slot);
}

// A carry lives inside the product that makes it, or else inside its own padded copy. Either saves
// a kernel in each step.
void Storage::place_carry(Scan scan, size_t index) {
  const Value carry = scan.carry(index);
  const Value final = scan.final(index);
  // Writes to a padded buffer skip the zeros of a pad, which here would be the carry's own.
  const bool is_a_pad = scan.initial(index).made_by(kPad) || scan.next(index).made_by(kPad);
  const Node* host = nullptr;
  // With more axes, the carry would not be a matrix that a product can read.
  if (carry.rank() <= 2 && std::ranges::none_of(users_[final], [](const Node* user) {
        return user && is_opaque(*user);
      })) {
    for (const Node* user : users_[carry]) {
      if (user && user->is(kPad) && user->parent() == &scan.body() && !is_a_pad) host = user;
    }
    if (const Node* product = product_of_carry(scan, index))
      host = *in_place_.insert(product).first;
  }
  if (host) {
    store(host->result());
    View inside = homes_.at(host->result());
    inside.extents = carry.shape();
    homes_.at(final) = inside;
  }
  homes_.emplace(carry, homes_.at(final));
}

// The product whose leading part is the carry's next value and nothing else, or null. Since it runs
// last, its operands must not be carries.
const Node* Storage::product_of_carry(Scan scan, size_t index) {
  Value value = scan.next(index);
  while (users_[value].size() == 1 && value.made_by(kSlice) && value.node()->dim("start") == 0) {
    value = value.node()->operand(0);
  }
  const Node* product = value.node();
  if (!product || !is_product(*product) || product->parent() != &scan.body() ||
      users_[value].size() != 1 || !is_opaque(*product))
    return nullptr;
  Value left = product->operand(0);
  while (left.node() && (is_view(*left.node()) || left.made_by(kPad)))
    left = left.node()->operand(0);
  return left.node() && !scan.body().defines(product->operand(1)) ? product : nullptr;
}

void Storage::place_inlined(Node& node) {
  const bool repeats =
      node.is(kBroadcast) && node.result().type().elements() != node.operand(0).type().elements();
  // Inlined, it is computed without vectors. A task's memory is in the cache, so a copy is cheaper.
  const bool is_in_task = node.parent()->owner && is_local(*node.parent()->owner);
  if (repeats && cost_of(node.operand(0)).operations > (is_in_task ? 0 : kMaxRepeatedOperations)) {
    store(base_of(node.operand(0)));
  }
  // Even padding is worth a copy here: its clamped indices would keep every tap from vector loads.
  if (has_overlapping_windows(node) && cost_of(node.operand(0)).operations > 0) {
    store(base_of(node.operand(0)));
  }
  Cost cost{.operations = own_operations(node)};
  for (Value operand : node.operands) {
    // Shared values count once for each use, which could overflow.
    cost.operations = std::min(cost.operations + cost_of(operand).operations, kMaxOperations + 1);
    cost.depth = std::max(cost.depth, own_operations(node) + cost_of(operand).depth);
    cost.loads = std::min(cost.loads + cost_of(operand).loads, kMaxSharedLoads + 1);
    cost.reads_global |= cost_of(operand).reads_global;
  }
  if (node.is(kBroadcast)) cost.loads = 0;  // Its few elements stay in the cache.
  const Value value = node.result();
  costs_[value] = cost;
  const bool is_shared = users_[value].size() > 1;
  const bool is_costly =
      cost.operations > kMaxOperations || (is_shared && cost.loads > kMaxSharedLoads);
  if (cost.depth > kMaxOperations || (is_costly && !sole_reductions_.contains(value)) ||
      (is_shared && finishes_reduction(value))) {
    store(base_of(value));
  }
}

// Stores what a loop could read only an element at a time: a concat along the rows, rows that a
// reshape cuts from a transpose, and a strided row that a broadcast repeats.
void Storage::place_for_vectors(const Node& node) {
  const Value value = node.result();
  const int64_t elements = value.type().elements().extent();
  const int64_t last = innermost_axis(value.shape());
  if (elements == 0 || last < 0) return;
  if (is_worth_pieces(node)) {
    if (node.integer("axis") == last && !is_only_copied(value)) store(value);
  } else if (node.is(kReshape) && node.operand(0).made_by(kTranspose)) {
    const Shape& before = node.operand(0).shape();
    if (before[innermost_axis(before)] != value.shape()[last] && !try_view(value) &&
        base_of(value).type().elements() == elements && !is_only_copied(value))
      store(value);
  } else if (node.is(kBroadcast)) {
    const Value row = node.operand(0);
    const int64_t axis = innermost_axis(row.shape());
    if (axis < 0 || axis - row.rank() != last - value.rank() || users_.at(row).size() != 1 ||
        elements < kLeastRepeats * row.type().elements().extent())
      return;
    const std::optional<View> view = try_view(row);
    if (!view || (view->strides[axis] != 1 && view->strides[axis] != 0)) store(row);
  }
}

// Whether it goes, as a whole, only to globals, outputs and larger concats.
bool Storage::is_only_copied(Value value) const {
  const auto users = users_.find(value);
  return users == users_.end() || std::ranges::all_of(users->second, [&](const Node* user) {
           return !user || user->is(kStore) || is_worth_pieces(*user) ||
                  (user->is(kReshape) && is_only_copied(user->result()));
         });
}

// Notes the values all of whose uses lead, element by element, to one reduction, or to one for
// each slice. Its kernel computes each element once, however many ops share it.
void Storage::find_sole_reductions(Region& region) {
  const auto reduction_after = [&](Value value, const Node* user) -> const Node* {
    if (!user || user->parent() != &region) return nullptr;
    if (Reducer::of(*user)) return user;
    const bool keeps_order =
        user->op().is_elementwise() || user->is(kReshape) || user->is(kSlice) ||
        (user->is(kBroadcast) && user->result().type().elements() == value.type().elements());
    const auto found = keeps_order ? sole_reductions_.find(user->result()) : sole_reductions_.end();
    return found == sole_reductions_.end() ? nullptr : found->second;
  };
  for (const Node& node : region.nodes | std::views::reverse) {
    for (Value value : node.results()) {
      std::set<const Node*> ends;
      for (const Node* user : users_[value]) ends.insert(reduction_after(value, user));
      const bool has_slices = std::ranges::any_of(users_[value], is_slice);
      const bool is_read_once = has_slices ? is_shared_out(value, users_[value]) : ends.size() == 1;
      if (is_read_once && !ends.contains(nullptr)) sole_reductions_.emplace(value, *ends.begin());
    }
  }
}

// Whether the value is elementwise in a reduction that nothing else uses. The reduction's kernel
// can then store it in the reduction's place, at no cost: a sum with its bias, say.
bool Storage::finishes_reduction(Value value) {
  const Node* node = value.node();
  if (!node || !(node->op().is_elementwise() || node->is(kReshape))) return false;
  return std::ranges::any_of(node->operands, [&](Value x) {
    if (users_[x].size() != 1 || !x.node()) return false;
    return Reducer::of(*x.node()) || (!home(x) && finishes_reduction(x));
  });
}

Storage::Cost Storage::cost_of(Value value) const {
  const Value base = base_of(value);
  if (!home(base)) return costs_.at(value);
  return {.loads = value.made_by(kBroadcast) ? 0 : 1,
          .reads_global = base.made_by(kLoad) || replaced_inputs_.contains(base)};
}

void Storage::store(Value value) {
  if (home(value)) return;
  const bool is_padded = has_padding(value);
  // A call may have no whole span, and then no loop touches their stacks.
  if (value.made_by(kScan) && is_local(*value.node()) && !is_padded) {
    const Dim bytes = value.type().elements() * byte_size(value.dtype());
    const BufferId buffer = memory_.reserve(to_string(value), bytes, Section::kScratch);
    homes_.emplace(value, View::dense(buffer, value.type()));
    return;
  }
  homes_.emplace(value,
                 memory_.allocate(to_string(value), value.type(),
                                  is_padded ? Section::kState : Section::kScratch, is_padded));
}

// Windows are copied before a reshape merges their axes, so that the copy divides no index.
void Storage::copy_windows_behind(Value value) {
  if (home(value) || !shows_windows(value)) return;
  const Value source = value.node()->operand(0);
  copy_windows_behind(source);
  if (!try_view(value)) store(source);
}

void Storage::require(Value value, Layout layout) {
  copy_windows_behind(value);
  const std::optional<View> view = try_view(value);
  const bool fits = view && (layout < Layout::kDense || view->is_dense()) &&
                    (layout != Layout::kAligned || view->start().is_aligned()) &&
                    (layout != Layout::kMatrix || Matrix::of(*view)) &&
                    (layout != Layout::kMatrices || Matrix::batch_of(*view));
  if (!fits && home(value)) {
    // A slice of a strided sequence: only a copy can change its layout.
    if (value.node() || home(value)->base.loop_strides.empty())
      throw InternalError("{} is stored in a layout that its user cannot read", value);
    const Node& scan = *value.region()->owner;
    const Value sequence = scan.operand(value.index());
    const Shape& loops = home(value)->base.loop_strides;
    require(sequence, Layout::kDense);
    homes_.at(value) = this->view(sequence).at_iteration(loops.size() - 1, scan.integer("reverse"));
  } else {
    store(fits ? base_of(value) : value);
  }
}

Value Storage::base_of(Value value) const {
  while (!home(value) && value.node() && is_view(*value.node())) value = value.node()->operand(0);
  return value;
}

// A base that is not stored yet counts as dense, which is how it would be stored.
std::optional<View> Storage::try_view(Value value) const {
  if (const View* stored = home(value)) return *stored;
  const Node& node = *value.node();
  if (!is_view(node)) return View::dense(-1, value.type());
  const std::optional<View> source = try_view(node.operand(0));
  if (!source) return std::nullopt;
  const Shape& extents = value.shape();
  if (node.is(kReshape)) return source->reshaped(extents);
  if (node.is(kTranspose)) return source->transposed(node.axes("permutation"));
  if (node.is(kBroadcast)) return source->broadcast(extents);
  const int64_t axis = node.integer("axis");
  if (node.is(kStagger)) return staggered(*source, node);
  return source->sliced(axis, node.dim("start"), extents[axis]);
}

}  // namespace lmc
