#include "compiler/backends/cuda/emit_fused.h"

#include <algorithm>

#include "compiler/backends/cuda/vector_writer.h"

namespace lmc::cuda {
namespace {

// A loop of no more trips is unrolled, and what one visit computes stays in registers for the next.
constexpr int64_t kMaxHeldTrips = 12;
constexpr int64_t kMaxColumnLanes = 32;
constexpr int64_t kMaxScatteredColumns = 8;
constexpr int64_t kSectorBytes = 32;
// Fewer wait on latency rather than on the cache.
constexpr int64_t kLeastTransposedPoints = 1 << 17;

// A thread has one point, or kMaxVector neighbouring ones. `lanes_` threads share each point's
// loops.
class KernelWriter : VectorWriter {
 public:
  KernelWriter(const Kernel& kernel, const History& history, const Target& target,
               SourceWriter& out)
      : VectorWriter(kernel, history, out) {
    if (kernel.reduces_rows) {
      for (const Kernel::Loop& loop : kernel.loops) vectorise_last(loop.variables, kMaxVector);
    } else {
      vectorise_last(kernel.parallel, is_tiny(target) ? 1 : kMaxVector);
    }
    points_ = product(space(kernel.parallel));
    choose_lanes(target);
  }

  /// Returns the number of blocks.
  Formula write() {
    const int64_t per_block = kThreads / lanes_;
    out_.line("{}", text_.index_type());
    if (kernel_.reduces_rows) {
      out_.line("const int lane = threadIdx.x % {0}, slot = threadIdx.x / {0};", lanes_);
    } else {
      out_.line("const int lane = threadIdx.x / {0}, slot = threadIdx.x % {0};", per_block);
    }
    out_.line("const index_t wanted = index_t(block) * {} + slot;", per_block);
    out_.line("const bool is_real = wanted < {};", source_text(points_));
    // A thread without a point must still take part in the reductions' barriers.
    if (kernel_.loops.empty()) out_.line("if (!is_real) return;");
    out_.line("const index_t point = min_<index_t>(wanted, {});", source_text(points_ - 1));
    bind_point();

    load_settled();
    out_.line("await_earlier_commands();");
    out_.line("let_next_command_start();");
    define_outside_loops(0);
    int level = 0;
    for (const auto& reductions : kernel_.reductions()) {
      for (const auto& [loop, ids] : reductions) accumulate(kernel_.loops[loop], ids);
      for (const auto& in_loop : reductions)
        std::ranges::for_each(in_loop.second, [&](ScalarId id) { combine(id); });
      define_outside_loops(++level);
    }
    out_.line("if (!is_real) return;");
    for (const Kernel::Loop& loop : kernel_.loops) {
      if (!loop.stores.empty()) visit(loop, operands_of(loop.stores), [&] { store(loop.stores); });
    }
    if (lanes_ > 1 && !kernel_.stores.empty()) out_.line("if (lane != 0) return;");
    store(kernel_.stores);
    return ceil_div(points_, per_block);
  }

 private:
  // Its time is then that of one thread's instructions.
  bool is_tiny(const Target& target) const {
    return kernel_.loops.empty() && product(kernel_.extents(kernel_.parallel)).bound() <
                                        int64_t{kThreads} * target.multiprocessors;
  }

  // The extents in vectors.
  Shape space(const std::vector<ScalarId>& variables) const {
    Shape extents = kernel_.extents(variables);
    if (!variables.empty())
      extents.back() = extents.back().divided_by(width(variables.back())).value();
    return extents;
  }

  // Enough lanes for a row to stay in registers, and more if the GPU would otherwise be idle.
  void choose_lanes(const Target& target) {
    const int64_t points = points_.bound();
    int64_t longest = 1;
    for (const Kernel::Loop& loop : kernel_.loops)
      longest = std::max(longest, product(space(loop.variables)).bound());
    const int64_t most =
        kernel_.reduces_rows ? kThreads : std::max(kMaxColumnLanes, kThreads / points);
    const auto wants_more = [&] {
      return points * lanes_ < int64_t{target.multiprocessors} * 2 * kThreads ||
             (kernel_.reduces_rows && (lanes_ < 32 || longest > lanes_ * kMaxHeldTrips / 2));
    };
    while (lanes_ * 2 <= most && lanes_ < longest && wants_more()) lanes_ *= 2;
  }

  /// A parallel variable along which a load runs through memory, though the stores run along the
  /// last, and how many of its elements fill a sector.
  std::optional<std::pair<size_t, int64_t>> find_transpose() const {
    if (!kernel_.loops.empty() || points_.bound() < kLeastTransposedPoints) return std::nullopt;
    for (const ScalarId load : loads_over(graph_.bits_of(kernel_.parallel))) {
      const int64_t count = kSectorBytes / byte_size(graph_[load].dtype);
      const std::map<ScalarId, Dim>& terms = graph_[load].index.terms;
      for (size_t axis = 0; axis + 1 < kernel_.parallel.size(); ++axis) {
        const ScalarId variable = kernel_.parallel[axis];
        if (terms.contains(variable) && terms.at(variable) == 1 &&
            graph_.extent(variable).divided_by(count))
          return std::pair(axis, count);
      }
    }
    return std::nullopt;
  }

  // In a transpose, neighbouring threads share a sector of the load, and a warp still stores whole
  // ones.
  void bind_point() {
    const auto transpose = find_transpose();
    if (!transpose) return bind(kernel_.parallel, "point");
    const auto [axis, count] = *transpose;
    Shape extents = space(kernel_.parallel);
    extents[axis] = extents[axis].divided_by(count).value();
    extents.emplace_back(count);
    std::vector<std::string> at = coordinates("point", {extents.begin(), extents.end()});
    at[axis] = strf("{} * {} + {}", at[axis], count, at.back());
    at.pop_back();
    bind(kernel_.parallel, at);
  }

  void bind(const std::vector<ScalarId>& variables, const std::string& flat) {
    const Shape extents = space(variables);
    bind(variables, coordinates(flat, {extents.begin(), extents.end()}));
  }

  void bind(const std::vector<ScalarId>& variables, const std::vector<std::string>& at) {
    for (size_t axis = 0; axis < at.size(); ++axis) {
      const int64_t count = width(variables[axis]);
      assign(variables[axis], count > 1 ? strf("{} * {} + l", at[axis], count) : at[axis]);
    }
  }

  // Whether the scalar can be had while earlier commands still run.
  bool is_settled(ScalarId root) const {
    return std::ranges::none_of(missing({root}), [&](ScalarId id) {
      return graph_[id].kind == Scalar::Kind::kReduce ||
             (graph_[id].kind == Scalar::Kind::kLoad &&
              history_.written.contains(graph_.arguments()[graph_[id].integer].address.buffer));
    });
  }

  // The live loads that give each of these variables' points an element of its own.
  std::vector<ScalarId> loads_over(uint64_t variables) const {
    std::vector<ScalarId> loads = kernel_.live_scalars();
    std::erase_if(loads, [&](ScalarId id) {
      return graph_[id].kind != Scalar::Kind::kLoad || graph_[id].variables != variables;
    });
    return loads;
  }

  // A matrix that is on its way to the registers keeps memory busy while the last kernel ends.
  void load_settled() {
    for (const Kernel::Loop& loop : kernel_.loops) {
      std::vector<ScalarId> loads =
          loads_over(graph_.bits_of(kernel_.parallel) | graph_.bits_of(loop.variables));
      std::erase_if(loads, [&](ScalarId id) { return !is_settled(id); });
      if (loads.empty() || loop.variables.empty() || trips_of(loop) > kMaxHeldTrips) continue;
      visit(loop, loads, [] {});
    }
  }

  int64_t trips_of(const Kernel::Loop& loop) const {
    return ceil_div(product(space(loop.variables)).bound(), lanes_);
  }

  void define_outside_loops(int level) {
    const uint64_t outer = graph_.bits_of(kernel_.parallel);
    for (ScalarId id : kernel_.live_scalars()) {
      if (graph_[id].level == level && (graph_[id].variables & ~outer) == 0 &&
          !defined_.contains(id))
        define(id);
    }
  }

  // Runs `body` for this lane's share of the loop, with the roots defined.
  template <class Body>
  void visit(const Kernel::Loop& loop, const std::vector<ScalarId>& roots, Body body) {
    const Dim length = product(space(loop.variables));
    const int64_t trips = trips_of(loop);
    const bool is_unrolled = trips <= kMaxHeldTrips;
    for (ScalarId id : missing(roots)) {
      const bool varies = (graph_[id].variables & graph_.bits_of(loop.variables)) != 0;
      if (!is_unrolled || graph_[id].is_index || !varies) continue;
      declare(id, trips);
      held_.insert(id);
    }
    const std::set<ScalarId> outside = defined_;
    out_.line(is_unrolled ? "#pragma unroll" : "#pragma unroll 8");
    out_.open("for (index_t trip = 0; trip < {}; ++trip)",
              source_text(is_unrolled ? trips : ceil_div(length, lanes_)));
    out_.line("const index_t j = trip * {} + lane;", lanes_);
    if (!length.is_static() || length.extent() % lanes_ != 0)
      out_.line("if (j >= {}) continue;", source_text(length));
    bind(loop.variables, "j");
    for (ScalarId id : missing(roots)) define(id);
    body();
    out_.close();
    std::erase_if(defined_,
                  [&](ScalarId id) { return !outside.contains(id) && !held_.contains(id); });
  }

  void accumulate(const Kernel::Loop& loop, const std::vector<ScalarId>& reductions) {
    std::vector<ScalarId> operands;
    for (ScalarId id : reductions) {
      assign(id, literal(graph_[id].number, graph_[id].dtype));
      operands.push_back(graph_[id].operands[0]);
    }
    const int64_t count = loop.variables.empty() ? 1 : width(loop.variables.back());
    visit(loop, operands, [&] {
      for (ScalarId id : reductions) {
        out_.line("{}{} = {};", each(std::max(count, width(id))), text_.name(id),
                  text_.fold(id, text_.name(id), text_.name(graph_[id].operands[0])));
      }
    });
  }

  void combine(ScalarId id) {
    out_.line("{0}{1} = fold_{2}<{3}>({1}, []({4} a, {4} b) {{ return {5}; }});", each(width(id)),
              text_.name(id), kernel_.reduces_rows ? "row" : "column", lanes_, text_.type(id),
              text_.fold(id, "a", "b"));
  }

  Dim points_ = 1;
  int64_t lanes_ = 1;
};

Formula write_scatter(const Scatter& scatter, SourceWriter& out) {
  const ScalarGraph& graph = scatter.graph;
  const ScalarText text(graph, [](ScalarId) { return ""; });
  const auto lambda = [&](std::string_view name, ScalarId result, const std::string& parameters) {
    out.open("const auto {} = [&]({})", name, parameters);
    const auto is_parameter = [&](ScalarId id) {
      return id == scatter.update || id == scatter.column;
    };
    for (ScalarId id : graph.needed_by({result}, is_parameter)) {
      out.line("const {} v{} = {};", text.type(id), id, text.expression(id));
    }
    out.line("return v{};", result);
    out.close(";");
  };
  const Dim updates = graph.extent(scatter.update);
  const Dim columns = graph.extent(scatter.column);
  const int64_t per_thread = std::min(ceil_div(columns.bound(), kThreads), kMaxScatteredColumns);
  out.line("{}", text.index_type());
  out.line("await_earlier_commands();");
  out.line("let_next_command_start();");
  lambda("row", scatter.row, strf("index_t v{}", scatter.update));
  lambda("value", scatter.value, strf("index_t v{}, index_t v{}", scatter.update, scatter.column));
  out.line("scatter_add<{}, index_t>(block, {}, {}, a{}, row, value);", per_thread,
           source_text(updates), source_text(columns), scatter.table);
  return updates * ceil_div(columns, per_thread * kThreads);
}

std::string block_number(const Formula& count) {
  return source_text(count, "unsigned") + (count.is_static() ? "u" : "");
}

}  // namespace

std::string kernel_signature(size_t arguments, size_t dimensions) {
  std::vector<std::string> pointers;
  while (pointers.size() < arguments) pointers.push_back(strf("void* p{}", pointers.size()));
  return strf("{}({}{})", KernelSource::kSymbol, join(pointers, ", "),
              dimension_list(dimensions, "i64"));
}

KernelSource emit(const Launch& launch, const History& history, const Target& target) {
  KernelSource source{.libraries = {kFusedLibrary}, .threads = kThreads};
  SourceWriter out;
  std::vector<std::string> calls;
  size_t dimensions = 0;
  for (const Launch::Part& part : launch.parts) {
    const std::vector<Argument>& arguments = graph_of(part).arguments();
    const std::string name = strf("{}_part{}", KernelSource::kSymbol, calls.size());
    const size_t own_dimensions = graph_of(part).dimension_count();
    dimensions = std::max(dimensions, own_dimensions);
    out.open("LMC_INLINE void {}(unsigned block, {}{})", name, join(parameters(arguments), ", "),
             dimension_list(own_dimensions, "i64"));
    const auto* kernel = std::get_if<Kernel>(&part);
    const Formula blocks = kernel ? KernelWriter(*kernel, history, target, out).write()
                                  : write_scatter(std::get<Scatter>(part), out);
    out.close("\n");

    std::vector<std::string> pointers;
    for (const Argument& argument : arguments) {
      auto found = std::ranges::find(source.arguments, argument.address);
      if (found == source.arguments.end()) found = source.arguments.insert(found, argument.address);
      pointers.push_back(
          strf("argument<{}>(p{})", type_name(argument.dtype), found - source.arguments.begin()));
    }
    const Formula end = source.blocks + blocks;
    calls.push_back(strf("if (blockIdx.x < {}) return {}(blockIdx.x - {}, {}{});",
                         block_number(end), name, block_number(source.blocks), join(pointers, ", "),
                         dimension_list(own_dimensions)));
    source.blocks = end;
  }

  // Given launch bounds, the assembler would spill registers to fit more blocks.
  out.open("extern \"C\" __global__ void {}",
           kernel_signature(source.arguments.size(), dimensions));
  out.line("__builtin_assume(threadIdx.x < kThreads);");
  for (const std::string& call : calls) out.line("{}", call);
  out.close();
  source.text = out.text();
  return source;
}

}  // namespace lmc::cuda
