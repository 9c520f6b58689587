#include "compiler/backends/cpu/emit_fused.h"

#include <algorithm>
#include <bit>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "compiler/backends/cpu/function_writer.h"

namespace lmc::cpu {
namespace {

// Scalar operations in one task: far more than it costs to hand a task to a thread.
constexpr int64_t kWorkPerTask = 1 << 16;
constexpr int64_t kCacheLine = 64;
// A vector loop covers a strip of one axis.
constexpr int64_t kLongestStrip = 4096;
constexpr int64_t kScatterStrip = 256;
// A reduction with so little arithmetic waits for memory, which serves several streams of reads
// faster than one.
constexpr int64_t kMaxOperationsOfStreaming = 8;
constexpr int kStreams = 4;

/// How many rows to work on together.
int streams_of(const Kernel& kernel) {
  const ScalarGraph& graph = kernel.graph;
  int operations = 0;
  int reductions = 0;
  for (ScalarId id : kernel.live_scalars()) {
    if (graph[id].level > 1) return 1;
    operations += graph[id].kind == Scalar::Kind::kApply && is_float(graph[id].dtype) ? 1 : 0;
    reductions += graph[id].kind == Scalar::Kind::kReduce ? 1 : 0;
  }
  if (reductions == 0 || operations > kMaxOperationsOfStreaming) return 1;
  return std::max(kStreams / reductions, 1);
}

// What the two kinds of kernel share: tasks made of points, and arrays of partial results.
class PointWriter : protected FunctionWriter {
 protected:
  explicit PointWriter(const Kernel& kernel) : FunctionWriter(kernel.graph), kernel_(kernel) {}

  /// Opens the loop over points that are `width` elements wide. Returns the number of tasks.
  Formula open_points(const Formula& points, int64_t width) {
    int64_t longest_loop = 1;
    for (const Kernel::Loop& loop : kernel_.loops) {
      longest_loop = std::max(longest_loop, product(kernel_.extents(loop.variables)).bound());
    }
    const int64_t per_task = ceil_div(kWorkPerTask, width * graph_.size() * longest_loop);
    open("for (i64 point = begin * {0}; point < min_<i64>(end * {0}, {1}); ++point)", per_task,
         source_text(points, "i64"));
    return ceil_div(points, per_task);
  }

  std::vector<ScalarId> terms_of(const std::vector<ScalarId>& reductions) const {
    std::vector<ScalarId> terms;
    for (ScalarId id : reductions) terms.push_back(graph_[id].operands[0]);
    return terms;
  }

  void declare_partials(ScalarId reduction, const std::string& array, int64_t size) {
    out_.line("{} {}[{}];", text_.type(reduction), array, size);
    out_.line("for (auto& x : {}) x = {};", array,
              literal(graph_[reduction].number, graph_[reduction].dtype));
  }

  void fold_term(ScalarId reduction, const std::string& array) {
    out_.line("{}[l] = {};", array,
              text_.fold(reduction, array + "[l]", text_.name(graph_[reduction].operands[0])));
  }

  const Kernel& kernel_;
};

// Vectors run along the last parallel axis. Each element of a reduction takes its terms in order.
class ColumnWriter : PointWriter {
 public:
  explicit ColumnWriter(const Kernel& kernel)
      : PointWriter(kernel), column_(kernel.parallel.back()) {}

  KernelSource write() {
    std::vector<ScalarId> outer(kernel_.parallel.begin(), kernel_.parallel.end() - 1);
    Dim columns = graph_.extent(column_);
    for (; !outer.empty() && continues_rows(outer.back(), columns); outer.pop_back()) {
      columns = columns * graph_.extent(outer.back());
      bind(outer.back(), "0");
    }
    const Extents most = bounds_of(kernel_.extents(kernel_.parallel));
    strip_ =
        std::min(columns.bound(), kernel_.loops.empty() ? kLongestStrip : strip_of_reduction(most));
    const std::optional<ScalarId> row = take_short_rows(outer);
    const Shape rows = kernel_.extents(outer);
    std::vector<Formula> space(rows.begin(), rows.end());
    space.push_back(ceil_div(columns, strip_));
    const Formula tasks =
        open_points(product(rows) * space.back(), strip_ * (row ? graph_.extent(*row).bound() : 1));
    const std::vector<std::string> at = coordinates("point", space);
    for (size_t axis = 0; axis < outer.size(); ++axis) bind(outer[axis], at[axis]);
    if (row) open_loop(*row);
    out_.line("const index_t first = {} * {};", at.back(), strip_);
    out_.line("const index_t count = min_<index_t>({}, {} - first);", strip_, source_text(columns));

    for (const auto& level : kernel_.reductions()) {
      for (const auto& [loop, reductions] : level)
        reduce(kernel_.loops[loop].variables, reductions);
    }
    open_strip(column_, "first", "count", operands_of(kernel_.stores));
    write_stores(kernel_.stores);
    close();
    if (row) close();
    close();
    return finish(tasks);
  }

 private:
  static constexpr int64_t kShortRow = 128;

  // Whether each of the variable's short rows starts where the last one ends, in every tensor. One
  // loop then covers them all, with one remainder.
  bool continues_rows(ScalarId variable, const Dim& columns) const {
    const auto continues = [&](const Index& index) {
      const auto stride = [&](ScalarId id) {
        return index.terms.contains(id) ? index.terms.at(id) : Dim();
      };
      return stride(variable) == stride(column_) * columns;
    };
    const auto allows = [&](ScalarId id) {
      const Scalar& scalar = graph_[id];
      const auto is_either = [&](ScalarId x) { return x == variable || x == column_; };
      return !scalar.is_draw() && continues(scalar.index) &&
             (!scalar.index.terms.empty() || std::ranges::none_of(scalar.operands, is_either));
    };
    return kernel_.loops.empty() && columns.bound() < kShortRow &&
           std::ranges::all_of(kernel_.live_scalars(), allows) &&
           std::ranges::all_of(kernel_.stores, [&](const Store& store) {
             return continues(store.index) && store.value != variable && store.value != column_;
           });
  }

  // Finding a point's coordinates takes as long as a short row does, so a point has several.
  std::optional<ScalarId> take_short_rows(std::vector<ScalarId>& outer) const {
    if (outer.size() < 2 || !kernel_.loops.empty() || strip_ >= kShortRow ||
        graph_.extent(outer.back()).bound() * strip_ > kLongestStrip)
      return std::nullopt;
    const ScalarId row = outer.back();
    outer.pop_back();
    return row;
  }

  // Long runs of memory read faster, but each strip is only one task.
  static int64_t strip_of_reduction(const Extents& space) {
    constexpr int64_t kEnoughTasks = 8;
    constexpr int64_t kShortest = 256;
    constexpr int64_t kLongest = 2048;
    const int64_t strips = std::max(ceil_div(kEnoughTasks, product(space) / space.back()),
                                    ceil_div(space.back(), kLongest));
    return std::max(round_up(ceil_div(space.back(), strips), 16), kShortest);
  }

  void reduce(const std::vector<ScalarId>& variables, const std::vector<ScalarId>& reductions) {
    const std::vector<ScalarId> terms = terms_of(reductions);
    for (ScalarId id : reductions) declare_partials(id, text_.name(id), strip_);
    const auto fold_strip = [&] {
      open_strip(column_, "first", "count", terms);
      for_each_copy([&] {
        for (ScalarId id : reductions) fold_term(id, text_.name(id));
      });
      close();
    };
    define(terms, graph_.bits_of(variables) | graph_[column_].variables);
    if (variables.empty()) {
      fold_strip();
    } else {
      for (size_t i = 0; i + 1 < variables.size(); ++i) open_loop(variables[i]);
      const Dim rows = graph_.extent(variables.back());
      const int streams = rows.is_static() ? streams_of(kernel_) : 1;
      const Dim together = streams == 1 ? rows : rows - rows.extent() % streams;
      visit_rows(variables.back(), 0, together, streams, fold_strip);
      visit_rows(variables.back(), together, rows, 1, fold_strip);
      for (size_t i = 0; i + 1 < variables.size(); ++i) close();
    }
    defined_.insert(reductions.begin(), reductions.end());
    in_array_.insert(reductions.begin(), reductions.end());
  }

  void visit_rows(ScalarId variable, const Dim& begin, const Dim& end, int step,
                  const std::function<void()>& body) {
    if (begin == end) return;
    open("for (index_t row = {}; row < {}; row += {})", source_text(begin), source_text(end), step);
    make_copies(graph_[variable].variables, step);
    bind(variable, [&] { return strf("row + {}", copy_); });
    body();
    make_copies(0, 1);
    close();
  }

  const ScalarId column_;
  int64_t strip_ = 1;
};

// Vectors run along the loops. A reduction keeps a partial result in each lane, and then folds them
// in halves. The number of lanes depends on the kernel alone, so the order of its sums is fixed.
class RowWriter : PointWriter {
 public:
  explicit RowWriter(const Kernel& kernel)
      : PointWriter(kernel),
        space_(kernel.extents(kernel.parallel)),
        points_(product(space_)),
        streams_(points_.is_static() && points_.extent() >= kLeastPointsForStreams
                     ? streams_of(kernel)
                     : 1) {}

  KernelSource write() {
    // The streams lie far apart, by an odd number of points: a large power of two would have them
    // compete for one bank of memory. Past the last point, they repeat the first stream's work.
    const Dim points = streams_ == 1 ? points_ : ceil_div(points_.extent(), streams_) | 1;
    const Formula tasks = open_points(points, streams_);
    make_copies(graph_.bits_of(kernel_.parallel), streams_);
    for_each_copy([&] {
      out_.line("const index_t point{0} = point + {1} < {2} ? point + {1} : point;", copy_,
                source_text(points * copy_), source_text(points_));
    });
    for (size_t axis = 0; axis < space_.size(); ++axis) {
      bind(kernel_.parallel[axis], [&] {
        return coordinates(strf("point{}", copy_), {space_.begin(), space_.end()})[axis];
      });
    }

    for (const auto& level : kernel_.reductions()) {
      for (const auto& [loop, reductions] : level)
        reduce(kernel_.loops[loop].variables, reductions);
    }
    for (const Kernel::Loop& loop : kernel_.loops) {
      if (loop.stores.empty()) continue;
      visit(loop.variables, graph_.extent(loop.variables.back()).bound(), operands_of(loop.stores),
            [&] { write_stores(loop.stores); });
    }
    define(operands_of(kernel_.stores));
    write_stores(kernel_.stores);
    close();
    return finish(tasks);
  }

 private:
  static constexpr int64_t kLeastPointsForStreams = 64;

  // Runs `body` for every value of the variables, with the roots defined and l below `lanes`.
  void visit(const std::vector<ScalarId>& variables, int64_t lanes,
             const std::vector<ScalarId>& roots, const std::function<void()>& body) {
    define(roots, graph_.bits_of(variables));
    if (variables.empty()) {
      open("if (const int l = 0; true)");
      body();
      return close();
    }
    for (size_t i = 0; i + 1 < variables.size(); ++i) open_loop(variables[i]);
    const auto strip = [&](const std::string& first, const std::string& count) {
      open_strip(variables.back(), first, count, roots);
      body();
      close();
    };
    // With constant counts, and -fpeel-loops, the partial results stay in registers.
    const Dim length = graph_.extent(variables.back());
    const Dim whole = length.is_static() ? length - length.extent() % lanes : length;
    define(roots, graph_[variables.back()].variables);
    if (whole != 0) {
      open("for (index_t j = 0; j < {}; j += {})", source_text(whole), lanes);
      if (std::ranges::any_of(roots, [&](ScalarId id) { return graph_[id].level == 1; })) {
        fetch_next_row(variables.back(), lanes, roots);
      }
      strip("j", length.is_static()
                     ? source_text(lanes)
                     : strf("min_<index_t>({}, {} - j)", lanes, source_text(length)));
      close();
    }
    if (whole != length) strip(source_text(whole), source_text(length - whole));
    for (size_t i = 0; i + 1 < variables.size(); ++i) close();
  }

  // A second pass finds its row in the cache, which leaves memory free to send the next one.
  void fetch_next_row(ScalarId column, int64_t lanes, const std::vector<ScalarId>& roots) {
    if (kernel_.parallel.empty() || lanes == graph_.extent(column).bound()) return;
    const auto is_defined = [&](ScalarId id) { return defined_.contains(id); };
    for (ScalarId id : graph_.needed_by(roots, is_defined)) {
      const Scalar& load = graph_[id];
      if (load.kind != Scalar::Kind::kLoad) continue;
      const Index row = load.index + Index::of(column) * -1;
      const auto stride = row.terms.find(kernel_.parallel.back());
      if (stride == row.terms.end() ||
          !std::ranges::all_of(row.terms, is_defined, [](const auto& term) { return term.first; }))
        continue;
      for (int64_t l = 0; l < lanes; l += kCacheLine / byte_size(load.dtype)) {
        out_.line("fetch(a{} + ({} + j));", load.integer, text_.index(row + (stride->second + l)));
      }
    }
  }

  void reduce(const std::vector<ScalarId>& variables, const std::vector<ScalarId>& reductions) {
    // Enough vectors to hide the latency of a sum, and few enough for the registers.
    const int64_t most_lanes =
        streams_ == 1 ? 32 : kCacheLine / byte_size(graph_[reductions[0]].dtype);
    const int64_t length = variables.empty() ? 1 : graph_.extent(variables.back()).bound();
    const int64_t lanes = std::min<int64_t>(most_lanes, std::bit_ceil<uint64_t>(length));
    const auto for_each_array =
        [&](const std::function<void(ScalarId, const std::string&)>& write) {
          for_each_copy([&] {
            for (ScalarId id : reductions) write(id, "lanes_of_" + text_.name(id));
          });
        };
    for_each_array([&](ScalarId id, const auto& array) { declare_partials(id, array, lanes); });
    visit(variables, lanes, terms_of(reductions),
          [&] { for_each_array([&](ScalarId id, const auto& array) { fold_term(id, array); }); });
    for (ScalarId id : reductions) {
      bind(id, [&] {
        return strf("fold_lanes(lanes_of_{}, [](auto a, auto b) {{ return {}; }})", text_.name(id),
                    expand(graph_[id].pattern, {"a", "b"}));
      });
    }
  }

  const Shape space_;
  const Dim points_;
  const int streams_;
};

// The runtime gives it rectangles of a product's result, by the positions of their corners.
class EpilogueWriter : FunctionWriter {
 public:
  explicit EpilogueWriter(const Kernel& kernel) : FunctionWriter(kernel.graph), kernel_(kernel) {}

  KernelSource write() {
    const Shape space = kernel_.extents(kernel_.parallel);
    out_.line("const index_t first = begin % {};", space.back());
    out_.line("const index_t count = (end - 1) % {} + 1 - first;", space.back());
    open("for (index_t row = begin / {0}; row <= (end - 1) / {0}; ++row)", space.back());
    const std::vector<std::string> at = coordinates("row", {space.begin(), space.end() - 1});
    for (size_t axis = 0; axis < at.size(); ++axis) bind(kernel_.parallel[axis], at[axis]);
    open_strip(kernel_.parallel.back(), "first", "count", operands_of(kernel_.stores));
    write_stores(kernel_.stores);
    close();
    close();
    return finish(product(space));
  }

 private:
  const Kernel& kernel_;
};

// Tasks split the columns, so each adds its updates in order.
class ScatterWriter : FunctionWriter {
 public:
  explicit ScatterWriter(const Scatter& scatter)
      : FunctionWriter(scatter.graph), scatter_(scatter) {}

  KernelSource write() {
    const std::string columns = source_text(graph_.extent(scatter_.column));
    out_.line("const index_t first = begin * {};", kScatterStrip);
    out_.line("const index_t count = min_<i64>(end * {}, {}) - first;", kScatterStrip, columns);
    open_loop(scatter_.update);
    open_strip(scatter_.column, "first", "count", {scatter_.row, scatter_.value});
    out_.line("auto& sum = a{}[i64(v{}) * {} + v{}];", scatter_.table, scatter_.row, columns,
              scatter_.column);
    out_.line("sum = {}(modular(sum) + modular(v{}));", text_.type(scatter_.value), scatter_.value);
    close();
    close();
    return finish(ceil_div(graph_.extent(scatter_.column), kScatterStrip));
  }

 private:
  const Scatter& scatter_;
};

}  // namespace

KernelSource emit(const Launch::Part& part) {
  const auto* kernel = std::get_if<Kernel>(&part);
  if (!kernel) return ScatterWriter(std::get<Scatter>(part)).write();
  if (kernel->reduces_rows || kernel->parallel.empty()) return RowWriter(*kernel).write();
  return ColumnWriter(*kernel).write();
}

KernelSource emit_epilogue(const Kernel& kernel) { return EpilogueWriter(kernel).write(); }

}  // namespace lmc::cpu
