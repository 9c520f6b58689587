#include "compiler/kernel/strided.h"

#include <algorithm>
#include <cstdlib>
#include <utility>
#include <variant>
#include <vector>
#include "support/format.h"

namespace lmc {
namespace {

/// Builds a graph again, scalar by scalar, so that some can be replaced on the way.
class GraphCopy {
 public:
  explicit GraphCopy(const ScalarGraph& source) : graph(source.without_scalars()) {}

  void keep(Scalar scalar) {
    for (ScalarId& operand : scalar.operands) operand = (*this)(operand);
    scalar.index = (*this)(scalar.index);
    replace(graph.adopt(std::move(scalar)));
  }
  void replace(ScalarId replacement) { ids_.push_back(replacement); }

  ScalarId operator()(ScalarId id) const { return ids_.at(id); }
  Index operator()(const Index& index) const {
    Index copy{index.constant};
    for (const auto& [id, coefficient] : index.terms) {
      copy = copy + Index::of(ids_.at(id)) * coefficient;
    }
    return copy;
  }

  /// Moves a kernel to the new graph. `change` is given each of its stores.
  template <class Change>
  void finish(Kernel& kernel, const Change& change) {
    const auto move = [&](std::vector<ScalarId>& variables, std::vector<Store>& stores) {
      for (ScalarId& variable : variables) variable = (*this)(variable);
      for (Store& store : stores) {
        store = {store.argument, (*this)(store.index), (*this)(store.value)};
        change(store);
      }
    };
    move(kernel.parallel, kernel.stores);
    for (Kernel::Loop& loop : kernel.loops) move(loop.variables, loop.stores);
    kernel.graph = std::move(graph);
  }

  ScalarGraph graph;

 private:
  std::vector<ScalarId> ids_;
};

/// The coordinates that an address takes on each axis while the loops run.
std::vector<Range> coordinates_of(const Argument& argument, const Extents& extents,
                                  const Extents& loops) {
  std::vector<Range> ranges(extents.size());
  const auto add = [&](int64_t bytes, int64_t low, int64_t high) {
    int64_t position = std::abs(bytes) / byte_size(argument.dtype);
    for (size_t axis = extents.size(); axis-- > 0; position /= extents[axis]) {
      const int64_t digit = axis == 0 ? position : position % extents[axis];
      ranges[axis].low = ranges[axis].low + digit * (bytes < 0 ? -high : low);
      ranges[axis].high = ranges[axis].high + digit * (bytes < 0 ? -low : high);
    }
  };
  add(argument.address.offset.extent(), 1, 1);
  for (size_t depth = 0; depth < argument.address.loop_strides.size(); ++depth) {
    add(argument.address.loop_strides[depth].extent(), 0, loops.at(depth) - 1);
  }
  return ranges;
}

class StridedCopy {
 public:
  StridedCopy(const ScalarGraph& source, const Ports& ports, const Extents& loops,
              int64_t row_alignment)
      : ports_(ports), loops_(loops), row_alignment_(row_alignment), copy_(source) {
    for (ScalarId id = 0; id < source.size(); ++id) {
      const Scalar& scalar = source[id];
      const auto argument = static_cast<int>(scalar.integer);
      if (scalar.kind == Scalar::Kind::kLoad && port_of(argument)) {
        copy_.replace(copy_.graph.load(argument, locate(argument, copy_(scalar.index))));
      } else {
        copy_.keep(scalar);
      }
    }
  }

  /// Both are false if strides cannot follow some access.
  bool finish(Kernel& kernel) {
    copy_.finish(kernel, [&](Store& store) {
      if (port_of(store.argument)) store.index = locate(store.argument, store.index);
    });
    return is_possible_;
  }

  bool finish(Scatter& scatter) {
    for (ScalarId* id : {&scatter.update, &scatter.column, &scatter.row, &scatter.value}) {
      *id = copy_(*id);
    }
    is_possible_ &= !port_of(scatter.table);
    scatter.graph = std::move(copy_.graph);
    return is_possible_;
  }

 private:
  const Port* port_of(int argument) const {
    const auto found = ports_.find(copy_.graph.arguments().at(argument).address.buffer);
    return found == ports_.end() ? nullptr : &found->second;
  }

  Index locate(int argument, const Index& position) {
    ScalarGraph& graph = copy_.graph;
    const Port& port = *port_of(argument);
    const Indices at = graph.unflatten(position, to_shape(port.extents));
    check_start(argument, at);
    const int64_t unit =
        std::max<int64_t>(row_alignment_ / byte_size(graph.arguments()[argument].dtype), 1);
    const int strides = graph.input({.buffer = port.strides}, DType::kI64);
    Index index = row_alignment_ > 0 ? at.back() : Index{};
    for (int64_t axis = 0; axis < std::ssize(at) - (row_alignment_ > 0 ? 1 : 0); ++axis) {
      if (at[axis] == Index{}) continue;
      ScalarId stride = graph.load(strides, Index{axis});
      if (unit > 1) stride = graph.apply(strf("{{0}} / {}", unit), {stride}, DType::kI64);
      index = index + graph.scaled(at[axis], stride) * unit;
    }
    return index;
  }

  // The runtime finds the element that the argument starts at, and the kernel goes on from there.
  // So their coordinates must add up on each axis, with no carry into the next.
  void check_start(int argument, const Indices& at) {
    const Extents& extents = port_of(argument)->extents;
    const std::vector<Range> starts =
        coordinates_of(copy_.graph.arguments()[argument], extents, loops_);
    for (size_t axis = 1; axis < extents.size(); ++axis) {
      const int64_t low = starts[axis].low.extent();
      const int64_t high = starts[axis].high.extent();
      if (low == 0 && high == 0) continue;
      is_possible_ &= low >= 0 && high + copy_.graph.range(at[axis]).high.extent() < extents[axis];
    }
    is_possible_ &= row_alignment_ <= 1 || (starts.back().low == 0 && starts.back().high == 0);
  }

  const Ports& ports_;
  const Extents& loops_;
  const int64_t row_alignment_;
  GraphCopy copy_;
  bool is_possible_ = true;
};

/// The kernel for `count` values of its last variable, from `first` on.
Kernel part_of_rows(Kernel kernel, int64_t first, int64_t count) {
  GraphCopy copy(kernel.graph);
  ScalarId column = -1;
  for (ScalarId id = 0; id < kernel.graph.size(); ++id) {
    if (id != kernel.parallel.back()) {
      copy.keep(kernel.graph[id]);
      continue;
    }
    Scalar narrowed = kernel.graph[id];
    narrowed.range.high = count - 1;
    column = copy.graph.adopt(narrowed);
    copy.replace(copy.graph.scalar(Index::of(column) + first));
  }
  copy.finish(kernel, [](const Store&) {});
  kernel.parallel.back() = column;
  return kernel;
}

}  // namespace

std::optional<Launch> with_strides(const Launch& launch, const Ports& ports, const Extents& loops,
                                   int64_t row_alignment) {
  Launch strided = launch;
  for (Launch::Part& part : strided.parts) {
    StridedCopy copy(graph_of(part), ports, loops, row_alignment);
    if (!std::visit([&](auto& form) { return copy.finish(form); }, part)) return std::nullopt;
  }
  return strided;
}

void split_ragged_rows(Launch& launch) {
  constexpr int64_t kVector = 4;
  // Cut at a cache line, no line is written by both parts.
  constexpr int64_t kLine = 32;
  std::vector<Launch::Part> parts;
  for (Launch::Part& part : launch.parts) {
    const auto* kernel = std::get_if<Kernel>(&part);
    const bool is_pointwise = kernel && kernel->loops.empty() && !kernel->parallel.empty();
    const int64_t length =
        is_pointwise ? kernel->graph.extent(kernel->parallel.back()).extent() : 0;
    if (length % kVector == 0 || length < kLine) {
      parts.push_back(std::move(part));
      continue;
    }
    const int64_t whole = length - length % kLine;
    parts.emplace_back(part_of_rows(*kernel, whole, length - whole));
    parts.emplace_back(part_of_rows(*kernel, 0, whole));
  }
  launch.parts = std::move(parts);
}

Launch copy_between(BufferId source, BufferId target, DType dtype, const Extents& extents) {
  Kernel kernel;
  ScalarGraph& graph = kernel.graph;
  Indices at;
  for (const int64_t extent : extents) {
    at.push_back(Index::of(kernel.parallel.emplace_back(graph.variable(extent))));
  }
  const Index position = graph.flatten(at, to_shape(extents));
  const ScalarId value = graph.load(graph.input({.buffer = source}, dtype), position);
  kernel.stores.push_back({graph.output({.buffer = target}, dtype), position, value});
  return {{std::move(kernel)}};
}

}  // namespace lmc
