#include "compiler/scan/local/gpu/threads.h"

#include <algorithm>
#include <bit>
#include <functional>
#include <numeric>

#include "support/format.h"

namespace lmc {
namespace {

std::vector<uint32_t> each_of(uint32_t bits) {
  std::vector<uint32_t> all;
  for (; bits != 0; bits &= bits - 1) all.push_back(bits & -bits);
  return all;
}

/// Neighbouring bits.
struct Field {
  uint32_t stride;  ///< the lowest
  int64_t count;    ///< of the numbers that they make
  int64_t weight;   ///< the count of all lower fields together
};

std::vector<Field> fields_of(uint32_t bits) {
  std::vector<Field> fields;
  for (int64_t weight = 1; const uint32_t bit : each_of(bits)) {
    if ((bits & bit / 2) == 0) fields.push_back({bit, 1, weight});
    fields.back().count *= 2;
    weight *= 2;
  }
  return fields;
}

/// Where things lie in a slot: [registers][threads][the last axis's run].
class Slot {
 public:
  explicit Slot(const Shelf& shelf) : bits_(shelf.layout.bits() | shelf.parts) {
    for (const Spread& spread : shelf.layout.spreads)
      run_ = spread.registers() > 1 ? spread.run : run_;
  }

  int64_t threads() const { return int64_t{1} << std::popcount(bits_); }
  /// From a thread to the one whose number also has that bit.
  int64_t step_of(uint32_t bit) const { return run_ << std::popcount(bits_ & (bit - 1)); }
  int64_t place_of(int64_t number) const {
    return number / run_ * run_ * threads() + number % run_;
  }

 private:
  uint32_t bits_;
  int64_t run_ = 1;
};

/// Whether the second half of the places is the first, moved.
bool has_like_halves(const Extents& places) {
  const size_t half = places.size() / 2;
  return places.size() % 2 == 0 &&
         std::equal(places.begin(), places.begin() + half, places.begin() + half,
                    [&](int64_t a, int64_t b) { return b - a == places[half] - places[0]; });
}

}  // namespace

int64_t Shelf::slot_elements() const { return layout.registers() * Slot(*this).threads() + gap; }

Index Threads::digit(ScalarId number, uint32_t bits) {
  Index packed;
  for (const auto& [stride, count, weight] : fields_of(bits))
    packed = packed + graph_.remainder(graph_.quotient(Index::of(number), stride), count) * weight;
  return packed;
}

Index Threads::run_in(const ThreadLayout& layout, size_t axis, int64_t place) {
  const Spread& spread = layout.spreads[axis];
  return digit(layout.is_for_workers ? worker_ : thread_, spread.bits) +
         place / spread.run * spread.threads();
}

Index Threads::index_in(const ThreadLayout& layout, size_t axis, int64_t place) {
  const int64_t run = layout.spreads[axis].run;
  const Dim last = layout.extents[axis].divided_by(run).value() - 1;
  Index index = run_in(layout, axis, place);
  if (!is_surely_at_most(graph_.range(index).high, last)) {
    index = graph_.bounded(strf("{{0}} < {0} ? {{0}} : {0}", graph_.text_of(last)),
                           graph_.scalar(index), {0, last});
  }
  return index * run + place % run;
}

Indices Threads::element_in(const ThreadLayout& layout, int64_t number) {
  Indices at;
  for (const int64_t place : layout.coordinates(number))
    at.push_back(index_in(layout, at.size(), place));
  return at;
}

std::optional<int64_t> Threads::register_of(const ThreadLayout& layout, const Indices& at) {
  int64_t number = 0;
  for (size_t axis = 0; axis < at.size(); ++axis) {
    const int64_t count = layout.spreads[axis].registers();
    int64_t place = 0;
    while (place < count && layout.extents[axis] != 1 && index_in(layout, axis, place) != at[axis])
      ++place;
    if (place == count) return std::nullopt;
    number = number * count + place;
  }
  return number;
}

std::optional<ScalarId> Threads::both(std::optional<ScalarId> a, std::optional<ScalarId> b) {
  if (a && b) return graph_.apply("{0} && {1}", {*a, *b}, DType::kBool);
  return a ? a : b;
}

std::optional<ScalarId> Threads::is_inside(const ThreadLayout& layout, int64_t number,
                                           const Axes& axes) {
  const Extents places = layout.coordinates(number);
  std::optional<ScalarId> all;
  for (const int64_t axis : axes) {
    const Dim runs = layout.extents[axis].divided_by(layout.spreads[axis].run).value();
    const Index run = run_in(layout, axis, places[axis]);
    if (is_surely_at_most(graph_.range(run).high + 1, runs)) continue;
    all = both(all, graph_.apply(strf("{{0}} < {}", graph_.text_of(runs)), {graph_.scalar(run)},
                                 DType::kBool));
  }
  return all;
}

std::optional<ScalarId> Threads::owns(const ThreadLayout& layout, int64_t number) {
  Axes all(layout.extents.size());
  std::iota(all.begin(), all.end(), 0);
  return both(is_first_in(~layout.bits()), is_inside(layout, number, all));
}

std::optional<ScalarId> Threads::is_first_in(uint32_t bits) {
  bits &= graph_.extent(thread_).extent() - 1;
  if (bits == 0) return std::nullopt;
  return graph_.apply(strf("({{0}} & {}) == 0", bits), {thread_}, DType::kBool);
}

ScalarId Threads::fold(const Reducer& reducer, ScalarId a, ScalarId b) {
  return graph_.apply(reducer.pattern, {a, b}, graph_[a].dtype);
}

ScalarId Threads::from_lane(ScalarId value, uint32_t bit) {
  return graph_.apply(strf("{}kAllLanes, +{{0}}, {})", BlockProgram::kShuffle, bit), {value},
                      graph_[value].dtype);
}

ScalarId Threads::finished(const Held& held, int64_t number) {
  ScalarId value = held.scalars.at(number);
  for (const uint32_t bit : each_of(held.pending))
    value = fold(held.reducer, value, from_lane(value, bit));
  return value;
}

std::vector<BlockProgram::Write> Threads::shelve(const Held& held, const Shelf& shelf,
                                                 const Index& slot) {
  const Slot order(shelf);
  uint32_t used = held.layout.bits() | shelf.parts;
  Index first = slot * shelf.slot_elements();
  for (const uint32_t bit : each_of(used)) first = first + digit(thread_, bit) * order.step_of(bit);
  std::vector<ScalarId> values = held.scalars;
  Extents places;
  while (places.size() < values.size()) places.push_back(order.place_of(std::ssize(places)));

  for (const uint32_t bit : each_of(held.pending & kLaneBits)) {
    if (!has_like_halves(places)) {
      for (ScalarId& value : values) value = fold(held.reducer, value, from_lane(value, bit));
      continue;
    }
    const size_t half = values.size() / 2;
    const ScalarId is_low = is_first_in(bit).value();
    const auto choose = [&](ScalarId a, ScalarId b) {
      return graph_.apply("{0} ? {1} : {2}", {is_low, a, b}, graph_[a].dtype);
    };
    for (size_t i = 0; i < half; ++i) {
      const ScalarId kept = choose(values[i], values[half + i]);
      values[i] = fold(held.reducer, kept, from_lane(choose(values[half + i], values[i]), bit));
    }
    first = first + digit(thread_, bit) * (places[half] - places[0]);
    used |= bit;
    values.resize(half);
    places.resize(half);
  }

  std::vector<BlockProgram::Write> writes;
  for (size_t i = 0; i < values.size(); ++i)
    writes.push_back({{shelf.argument, first + places[i], values[i]}, is_first_in(~used)});
  return writes;
}

ScalarId Threads::fetch(const Shelf& shelf, const Index& slot, const Indices& at) {
  const Slot order(shelf);
  Index place = slot * shelf.slot_elements();
  int64_t registers = 1;  // of the later axes
  for (size_t axis = at.size(); axis-- > 0;) {
    if (shelf.layout.extents[axis] == 1) continue;
    const Spread& spread = shelf.layout.spreads[axis];
    const Index run = graph_.quotient(at[axis], spread.run);
    if (spread.run > 1)
      place = place + graph_.remainder(at[axis], spread.run) * order.place_of(registers);
    for (const auto& [stride, count, weight] : fields_of(spread.bits)) {
      const Index above = weight == 1 ? run : graph_.quotient(run, weight);
      place = place + graph_.remainder(above, count) * order.step_of(stride);
    }
    if (spread.turns > 1) {
      place =
          place + graph_.quotient(run, spread.threads()) * order.place_of(registers * spread.run);
    }
    registers *= spread.registers();
  }
  const std::function<ScalarId(const Index&, uint32_t)> total = [&](const Index& from,
                                                                    uint32_t parts) {
    if (parts == 0) return graph_.load(shelf.argument, from);
    const uint32_t bit = std::bit_floor(parts);
    const ScalarId low = total(from, parts ^ bit);
    return fold(shelf.reducer, low, total(from + order.step_of(bit), parts ^ bit));
  };
  return total(place, shelf.parts);
}

}  // namespace lmc
