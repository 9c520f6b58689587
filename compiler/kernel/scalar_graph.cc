#include "compiler/kernel/scalar_graph.h"

#include <algorithm>
#include <bit>
#include <limits>

#include "support/error.h"

namespace lmc {

namespace {

using Kind = Scalar::Kind;

/// The quotient, if a polynomial gives it: `a` is a multiple, or one short of one.
std::optional<Dim> rounded_down(const Dim& a, const Dim& divisor) {
  if (a.is_static() && divisor.is_static()) return a.extent() / divisor.extent();
  if (const std::optional<Dim> exact = a.divided_by(divisor)) return exact;
  const std::optional<Dim> next = (a + 1).divided_by(divisor);
  return next ? std::optional(*next - 1) : std::nullopt;
}

}  // namespace

Index operator+(Index a, const Index& b) {
  a.constant = a.constant + b.constant;
  for (const auto& [scalar, coefficient] : b.terms) {
    Dim& sum = a.terms[scalar];
    sum = sum + coefficient;
    if (sum == 0) a.terms.erase(scalar);
  }
  return a;
}

Index operator*(Index a, const Dim& factor) {
  if (factor == 0) return {};
  a.constant = a.constant * factor;
  for (auto& term : a.terms) term.second = term.second * factor;
  return a;
}

bool operator<(const Index& a, const Index& b) {
  const auto key = [](const Dim& dim) {
    return std::pair<int64_t, const Dim::Terms&>(dim.constant(), dim.terms());
  };
  if (a.constant != b.constant) return key(a.constant) < key(b.constant);
  return std::ranges::lexicographical_compare(a.terms, b.terms, [&](const auto& x, const auto& y) {
    return x.first != y.first ? x.first < y.first : key(x.second) < key(y.second);
  });
}

std::vector<ScalarId> operands_of(const std::vector<Store>& stores) {
  std::vector<ScalarId> operands;
  for (const Store& store : stores) {
    operands.push_back(store.value);
    for (const auto& term : store.index.terms) operands.push_back(term.first);
  }
  return operands;
}

ScalarId ScalarGraph::intern(Scalar scalar) {
  std::string key =
      strf("{} {} {} {} {} {} {}", static_cast<int>(scalar.kind), scalar.dtype, scalar.pattern,
           join(scalar.operands, ","), scalar.integer,
           scalar.number.wide().value_or(std::bit_cast<int64_t>(scalar.number.nearest())),
           scalar.index.constant);
  if (scalar.number.wide()) key += " wide";
  if (scalar.divisor != 0) key += strf(" by {}", scalar.divisor);
  for (const auto& [term, coefficient] : scalar.index.terms) {
    key += strf(" {}*{}", term, coefficient);
    scalar.operands.push_back(term);
  }
  const auto [entry, is_new] = interned_.try_emplace(std::move(key), size());
  if (!is_new) return entry->second;
  for (ScalarId operand : scalar.operands) {
    scalar.variables |= scalars_[operand].variables;
    scalar.level = std::max(scalar.level, scalars_[operand].level);
  }
  note_range(scalar.index);
  note_dimensions(scalar.divisor);
  scalars_.push_back(std::move(scalar));
  return entry->second;
}

void ScalarGraph::note_range(const Index& index) {
  // Half the type's range leaves room for the emitters to round a loop's end up.
  constexpr int64_t kLimit = std::numeric_limits<int32_t>::max() / 2;
  const Range reach = range(index);
  has_wide_indices_ |= reach.high.bound() > kLimit || reach.low.bound() < -kLimit;
  note_dimensions(index.constant);
  for (const auto& term : index.terms) note_dimensions(term.second);
}

void ScalarGraph::note_dimensions(const Dim& extent) {
  if (extent.bounds()) dimension_count_ = extent.bounds()->size();
}

std::string ScalarGraph::text_of(const Dim& extent) {
  if (!extent.is_static()) note_range({extent});
  return source_text(extent);
}

uint64_t ScalarGraph::bits_of(const std::vector<ScalarId>& variables) const {
  uint64_t bits = 0;
  for (ScalarId variable : variables) bits |= scalars_[variable].variables;
  return bits;
}

ScalarId ScalarGraph::variable(const Dim& extent) {
  require_elements({extent}, "a kernel");
  note_dimensions(extent);
  if (variable_count_ == kMaxVariables) throw InternalError("a kernel has too many loops");
  scalars_.push_back({.kind = Kind::kVariable,
                      .is_index = true,
                      .range = {0, extent - 1},
                      .variables = uint64_t{1} << variable_count_++});
  note_range(Index::of(size() - 1));
  return size() - 1;
}

ScalarId ScalarGraph::external(DType dtype, uint64_t variables, int level) {
  scalars_.push_back(
      {.kind = Kind::kExternal, .dtype = dtype, .variables = variables, .level = level});
  return size() - 1;
}

ScalarId ScalarGraph::constant(Number number, DType dtype) {
  return intern({.kind = Kind::kConstant, .dtype = dtype, .number = number});
}

ScalarId ScalarGraph::apply(std::string pattern, std::vector<ScalarId> operands, DType dtype) {
  if (pattern == "{0}" && is_short_float(dtype) &&
      scalars_[before_widening(operands[0])].dtype == dtype)
    return before_widening(operands[0]);
  return intern({.kind = Kind::kApply,
                 .dtype = dtype,
                 .operands = std::move(operands),
                 .pattern = std::move(pattern)});
}

ScalarId ScalarGraph::before_widening(ScalarId id) const {
  const Scalar& wide = scalars_[id];
  const bool is_widened = wide.pattern == "{0}" && wide.dtype == DType::kF32 &&
                          is_short_float(scalars_[wide.operands[0]].dtype);
  return is_widened ? wide.operands[0] : id;
}

ScalarId ScalarGraph::reduce(std::string pattern, double identity, ScalarId operand, int loop,
                             const std::vector<ScalarId>& point) {
  const ScalarId id = intern({.kind = Kind::kReduce,
                              .dtype = scalars_[operand].dtype,
                              .operands = {operand},
                              .pattern = std::move(pattern),
                              .integer = loop,
                              .number = identity,
                              .level = scalars_[operand].level + 1});
  scalars_[id].variables = bits_of(point);
  return id;
}

ScalarId ScalarGraph::load(const View& view, const Indices& at) {
  return intern({.kind = Kind::kLoad,
                 .dtype = view.dtype,
                 .index = locate(view, at),
                 .integer = input(view.base, view.dtype)});
}

ScalarId ScalarGraph::load(int argument, const Index& index) {
  return intern({.kind = Kind::kLoad,
                 .dtype = arguments_.at(argument).dtype,
                 .index = index,
                 .integer = argument});
}

ScalarId ScalarGraph::scalar(const Index& index) {
  if (index.terms.size() == 1 && index == Index::of(index.terms.begin()->first)) {
    return index.terms.begin()->first;
  }
  return intern({.kind = Kind::kIndex, .index = index, .is_index = true, .range = range(index)});
}

Index ScalarGraph::bounded(std::string pattern, ScalarId operand, Range range) {
  return Index::of(intern({.kind = Kind::kApply,
                           .operands = {operand},
                           .pattern = std::move(pattern),
                           .is_index = true,
                           .range = range}));
}

Index ScalarGraph::scaled(const Index& index, ScalarId factor) {
  constexpr int64_t kAddressSpace = int64_t{1} << 48;
  has_wide_indices_ = true;
  return Index::of(intern({.kind = Kind::kApply,
                           .operands = {scalar(index), factor},
                           .pattern = "{0} * {1}",
                           .is_index = true,
                           .range = {-kAddressSpace, kAddressSpace}}));
}

Range ScalarGraph::range(const Index& index) const {
  Range total{index.constant, index.constant};
  for (const auto& [scalar, coefficient] : index.terms) {
    const Range& term = scalars_[scalar].range;
    const bool rises = is_surely_at_most(0, coefficient);
    if (!rises && !is_surely_at_most(coefficient, 0))
      throw NeedsFixedShape("a stride of {} may have either sign", coefficient);
    total.low = total.low + coefficient * (rises ? term.low : term.high);
    total.high = total.high + coefficient * (rises ? term.high : term.low);
  }
  return total;
}

// With index = divisor * whole + rest, only the rest needs dividing, and often not even that.
Index ScalarGraph::divide(Kind kind, const Index& index, const Dim& divisor) {
  Index whole{rounded_down(index.constant, divisor).value_or(0)};
  Index rest{index.constant - whole.constant * divisor};
  for (const auto& [scalar, coefficient] : index.terms) {
    if (const std::optional<Dim> multiple = coefficient.divided_by(divisor)) {
      whole.terms[scalar] = *multiple;
    } else {
      rest.terms[scalar] = coefficient;
    }
  }
  if (!is_surely_at_most(0, range(rest).low)) {
    whole = {};
    rest = index;
  }
  const Dim high = range(rest).high;
  const bool is_quotient = kind == Kind::kQuotient;
  if (is_surely_at_most(high + 1, divisor)) return is_quotient ? whole : rest;
  const Index divided = Index::of(intern(
      {.kind = kind,
       .index = rest,
       .divisor = divisor,
       .is_index = true,
       .range = {0, is_quotient ? rounded_down(high, divisor).value_or(high) : divisor - 1}}));
  return is_quotient ? whole + divided : divided;
}

Index ScalarGraph::quotient(const Index& index, const Dim& divisor) {
  return divide(Kind::kQuotient, index, divisor);
}

Index ScalarGraph::remainder(const Index& index, const Dim& divisor) {
  return divide(Kind::kRemainder, index, divisor);
}

// (x / d) * d * c + (x % d) * c is x * c: reading a reshaped dense tensor needs no division.
Index ScalarGraph::rejoin_divisions(Index index) const {
  for (const auto& [low, coefficient] : index.terms) {
    const Scalar& rest = scalars_[low];
    if (rest.kind != Kind::kRemainder) continue;
    for (const auto& [high, scaled] : index.terms) {
      const Scalar& whole = scalars_[high];
      if (whole.kind == Kind::kQuotient && whole.index == rest.index &&
          whole.divisor == rest.divisor && scaled == coefficient * rest.divisor) {
        return rejoin_divisions(index +
                                (Index::of(low) * coefficient + Index::of(high) * scaled) * -1 +
                                rest.index * coefficient);
      }
    }
  }
  return index;
}

Index ScalarGraph::flatten(const Indices& at, const Shape& extents) {
  return locate({.extents = extents, .strides = row_major_strides(extents)}, at);
}

Indices ScalarGraph::unflatten(const Index& position, const Shape& extents) {
  if (extents.size() > 1) require_elements(extents, "a reshape");
  Indices at(extents.size());
  Index rest = position;
  for (size_t axis = extents.size(); axis-- > 1;) {
    at[axis] = remainder(rest, extents[axis]);
    rest = quotient(rest, extents[axis]);
  }
  if (!at.empty() && extents[0] != 1) at[0] = rest;
  return at;
}

Index ScalarGraph::locate(const View& view, const Indices& at) {
  Index index{view.offset};
  for (size_t axis = 0; axis < at.size(); ++axis) {
    if (view.extents.at(axis) != 1) index = index + at[axis] * view.strides[axis];
  }
  index = rejoin_divisions(std::move(index));
  note_range(index);
  return index;
}

int ScalarGraph::argument(const Address& address, DType dtype) {
  auto found = std::ranges::find(arguments_, address, &Argument::address);
  if (found == arguments_.end()) found = arguments_.insert(found, {address, dtype});
  return static_cast<int>(found - arguments_.begin());
}

int ScalarGraph::output(const Address& address, DType dtype) {
  const int position = argument(address, dtype);
  arguments_[position].is_written = true;
  return position;
}

int ScalarGraph::input(const Address& address, DType dtype) {
  const int position = argument(address, dtype);
  arguments_[position].is_read = true;
  return position;
}

void ScalarGraph::allow_aliasing(const std::set<BufferId>& buffers) {
  for (Argument& each : arguments_) each.may_alias |= buffers.contains(each.address.buffer);
}

ScalarGraph ScalarGraph::without_scalars() const {
  ScalarGraph graph = *this;
  graph.scalars_.clear();
  graph.interned_.clear();
  return graph;
}

ScalarId ScalarGraph::adopt(Scalar scalar) {
  scalars_.push_back(std::move(scalar));
  return size() - 1;
}

}  // namespace lmc
