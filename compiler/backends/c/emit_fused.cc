#include "compiler/backends/c/emit_fused.h"

#include <algorithm>
#include <bit>
#include <functional>
#include <set>
#include <span>

#include "compiler/backends/c/dialect.h"
#include "compiler/backends/scalar_text.h"
#include "compiler/backends/source_writer.h"
#include "compiler/ir/op_def.h"
#include "compiler/ops/ops.h"
#include "support/error.h"

namespace lmc::c {
namespace {

using Scalars = std::vector<ScalarId>;
using Body = std::function<void()>;

// The partial results of a reduction, which are to stay in registers.
constexpr int64_t kMostLanes = 32;
constexpr int64_t kMostColumns = 64;
constexpr int64_t kShortestVector = 4;

void refuse_math_library(const Scalar& scalar) {
  if (scalar.dtype != DType::kF64) return;
  for (const OpDef* op : all_ops()) {
    if (!op->function.is_defined() || scalar.pattern != op->scalar) continue;
    throw Error(
        "{} of an f64 needs a math library, which the C does without\n"
        "  to fix: compute it in f32",
        op->name);
  }
}

/// A function, and the scalars that are in scope in it. A short float is held as a rounded float.
class FunctionWriter {
 protected:
  explicit FunctionWriter(const ScalarGraph& graph)
      : graph_(graph),
        text_(graph, [this](ScalarId id) { return in_array_.contains(id) ? "[l]" : ""; }),
        index_type_(graph.has_wide_indices() ? "i64" : "int32_t") {
    std::vector<std::string> parameters;
    for (const Argument& argument : graph.arguments()) {
      parameters.push_back(strf("{}{}*{} a{}", argument.is_written ? "" : "const ",
                                stored_type(argument.dtype), argument.may_alias ? "" : " restrict",
                                parameters.size()));
    }
    out_.open("({})", join(parameters, ", "));
  }

  std::string finish() {
    out_.close();
    return out_.text();
  }

  void scope(const std::string& head, const Body& body) {
    const std::set<ScalarId> outside = defined_;
    out_.open("{}", head);
    body();
    out_.close();
    defined_ = outside;
  }

  /// Nested loops over the variables, with each of the roots' scalars as far out as it can be.
  void loops(std::span<const ScalarId> variables, const Scalars& roots, const Body& body) {
    if (variables.empty()) return body();
    define(roots);
    scope(strf("for ({0} v{1} = 0; v{1} < {2}; ++v{1})", index_type_, variables[0],
               extent(variables[0])),
          [&] {
            defined_.insert(variables[0]);
            loops(variables.subspan(1), roots, body);
          });
  }

  /// The vector loop over l in [0, count), where `variable` is first + l.
  void strip(ScalarId variable, const std::string& first, int64_t count, const Scalars& roots,
             const Body& body) {
    define(roots);
    scope(lane_loop(count), [&] {
      bind(variable, first + " + l");
      defined_.insert(in_array_.begin(), in_array_.end());
      define(roots);
      body();
    });
  }

  /// Covers the variable with runs of that width, and a shorter one for what is left.
  void runs(ScalarId variable, int64_t width, const std::string& counter,
            const std::function<void(const std::string& first, int64_t count)>& body) {
    const int64_t rest = extent(variable) % width;
    const int64_t whole = extent(variable) - rest;
    if (whole > 0) {
      scope(strf("for ({0} {1} = 0; {1} < {2}; {1} += {3})", index_type_, counter, whole, width),
            [&] { body(counter, width); });
    }
    if (rest > 0) scope("", [&] { body(strf("{}", whole), rest); });
  }

  std::string lane_loop(int64_t count) const {
    return strf("{}for ({} l = 0; l < {}; ++l)", count < kShortestVector ? "" : "LMC_SIMD ",
                index_type_, count);
  }

  /// Defines all that the roots need and that the open loops and finished reductions allow.
  void define(const Scalars& roots) {
    const auto is_defined = [&](ScalarId id) { return defined_.contains(id); };
    const auto is_known = [&](ScalarId id) { return is_defined(id) || in_array_.contains(id); };
    for (const ScalarId id : graph_.needed_by(roots, is_known)) {
      const Scalar& scalar = graph_[id];
      if (scalar.kind != Scalar::Kind::kVariable && scalar.kind != Scalar::Kind::kReduce &&
          std::ranges::all_of(scalar.operands, is_defined)) {
        bind(id, expression(id));
      }
    }
  }

  void bind(ScalarId id, const std::string& value) {
    out_.line("const {} {} = {};", type(id), text_.name(id), value);
    defined_.insert(id);
  }

  void store(int argument, const std::string& index, const std::string& value) {
    const DType dtype = graph_.arguments()[argument].dtype;
    out_.line("a{}[{}] = {};", argument, index,
              is_short_float(dtype) ? strf("to_{}({})", dtype, value) : value);
  }

  static std::string loaded(const std::string& element, DType dtype) {
    if (dtype == DType::kBool) return element + " != 0";
    return is_short_float(dtype) ? strf("from_{}({})", dtype, element) : element;
  }

  /// The pattern of these operands, converted to the scalar's type.
  std::string apply(ScalarId id, std::string pattern, const std::vector<std::string>& operands) {
    const DType dtype = graph_[id].dtype;
    if (!is_float(dtype)) pattern = replace_all(pattern, "abs_(", "integer_abs(");
    const std::string value = strf("({})({})", type(id), expand(translate(pattern), operands));
    return is_short_float(dtype) ? strf("from_{0}(to_{0}({1}))", dtype, value) : value;
  }

  std::string constant(ScalarId id) const {
    const Scalar& scalar = graph_[id];
    return loaded(stored_literal(scalar.number, scalar.dtype), scalar.dtype);
  }

  std::string type(ScalarId id) const {
    return graph_[id].is_index ? index_type_ : type_name(computed_in(graph_[id].dtype));
  }

  int64_t extent(ScalarId variable) const { return graph_.extent(variable).extent(); }

  const ScalarGraph& graph_;
  std::set<ScalarId> defined_;
  std::set<ScalarId> in_array_;  ///< those with a value for each l
  const ScalarText text_;
  SourceWriter out_;

 private:
  std::string expression(ScalarId id) {
    const Scalar& scalar = graph_[id];
    if (scalar.kind == Scalar::Kind::kConstant) return constant(id);
    if (scalar.kind == Scalar::Kind::kLoad) return loaded(text_.expression(id), scalar.dtype);
    if (scalar.kind != Scalar::Kind::kApply) return text_.expression(id);

    refuse_math_library(scalar);
    std::vector<std::string> operands;
    for (const ScalarId operand : scalar.operands) operands.push_back(text_.name(operand));
    if (const std::optional<std::string_view> table = table_in(scalar.pattern)) {
      out_.line("static const {} table{}[] = {};", type(id), id, translate(*table));
      return apply(id, strf("table{}[{{0}}]", id), operands);
    }
    return apply(id, scalar.pattern, operands);
  }

  const std::string index_type_;
};

class KernelWriter : FunctionWriter {
 public:
  explicit KernelWriter(const Kernel& kernel) : FunctionWriter(kernel.graph), kernel_(kernel) {}

  std::string write() {
    const std::span<const ScalarId> points = kernel_.parallel;
    const Scalars roots = operands_of(kernel_.all_stores());
    if (kernel_.reduces_rows || points.empty()) {
      loops(points, roots, [&] { write_row(); });
    } else if (kernel_.loops.empty()) {
      store_along(points, kernel_.stores);
    } else {
      loops(points.first(points.size() - 1), roots, [&] {
        runs(points.back(), kMostColumns, "first",
             [&](const std::string& first, int64_t count) { write_columns(first, count); });
      });
    }
    return finish();
  }

 private:
  // Vectors run along the last parallel axis. Each element of a reduction takes its terms in order.
  void write_columns(const std::string& first, int64_t count) {
    const ScalarId column = kernel_.parallel.back();
    for_each_group([&](const Scalars& variables, const Scalars& reductions, const Scalars& terms) {
      for (const ScalarId id : reductions) declare_partials(id, strf("v{}", id), count);
      loops(variables, terms, [&] {
        strip(column, first, count, terms, [&] {
          for (const ScalarId id : reductions) fold_term(id, strf("v{}", id));
        });
      });
      in_array_.insert(reductions.begin(), reductions.end());
    });
    strip(column, first, count, operands_of(kernel_.stores), [&] { write_stores(kernel_.stores); });
    in_array_.clear();
  }

  // Vectors run along the loops. A reduction keeps a partial result in each lane, and then folds
  // them in halves. The number of lanes depends on the kernel alone, so every processor sums alike.
  void write_row() {
    for_each_group([&](const Scalars& variables, const Scalars& reductions, const Scalars& terms) {
      const auto length = static_cast<uint64_t>(variables.empty() ? 1 : extent(variables.back()));
      const int64_t lanes = std::min<int64_t>(kMostLanes, std::bit_floor(length));
      for (const ScalarId id : reductions) declare_partials(id, strf("lanes{}", id), lanes);
      along(variables, lanes, terms, [&] {
        for (const ScalarId id : reductions) fold_term(id, strf("lanes{}", id));
      });
      for (const ScalarId id : reductions) {
        for (int64_t half = lanes / 2; half > 0; half /= 2) {
          out_.line("{} lanes{}[l] = {};", lane_loop(half), id,
                    apply(id, graph_[id].pattern,
                          {strf("lanes{}[l]", id), strf("lanes{}[l + {}]", id, half)}));
        }
        bind(id, strf("lanes{}[0]", id));
      }
    });
    for (const Kernel::Loop& loop : kernel_.loops) store_along(loop.variables, loop.stores);
    define(operands_of(kernel_.stores));
    write_stores(kernel_.stores);
  }

  /// Calls `write` for the reductions that share a loop, level by level.
  void for_each_group(
      const std::function<void(const Scalars&, const Scalars&, const Scalars&)>& write) {
    for (const auto& level : kernel_.reductions()) {
      for (const auto& [loop, reductions] : level) {
        Scalars terms;
        for (const ScalarId id : reductions) terms.push_back(graph_[id].operands[0]);
        write(kernel_.loops[loop].variables, reductions, terms);
      }
    }
  }

  /// Runs `body` for every value of the variables, with the roots defined and l below `lanes`.
  void along(std::span<const ScalarId> variables, int64_t lanes, const Scalars& roots,
             const Body& body) {
    if (variables.empty()) {
      define(roots);
      return scope(lane_loop(1), body);
    }
    const ScalarId last = variables.back();
    loops(variables.first(variables.size() - 1), roots, [&] {
      if (lanes == extent(last)) return strip(last, "0", lanes, roots, body);
      define(roots);
      runs(last, lanes, "j", [&](const std::string& first, int64_t count) {
        strip(last, first, count, roots, body);
      });
    });
  }

  void store_along(std::span<const ScalarId> variables, const std::vector<Store>& stores) {
    if (stores.empty()) return;
    along(variables, extent(variables.back()), operands_of(stores), [&] { write_stores(stores); });
  }

  void declare_partials(ScalarId reduction, const std::string& array, int64_t size) {
    out_.line("{} {}[{}];", type(reduction), array, size);
    out_.line("{} {}[l] = {};", lane_loop(size), array, constant(reduction));
  }

  void fold_term(ScalarId reduction, const std::string& array) {
    const Scalar& fold = graph_[reduction];
    out_.line("{}[l] = {};", array,
              apply(reduction, fold.pattern, {array + "[l]", text_.name(fold.operands[0])}));
  }

  void write_stores(const std::vector<Store>& stores) {
    for (const auto& [argument, index, value] : stores)
      store(argument, text_.index(index), text_.name(value));
  }

  const Kernel& kernel_;
};

class ScatterWriter : FunctionWriter {
 public:
  explicit ScatterWriter(const Scatter& scatter)
      : FunctionWriter(scatter.graph), scatter_(scatter) {}

  std::string write() {
    const Scalars roots{scatter_.row, scatter_.value};
    const int64_t columns = extent(scatter_.column);
    const DType dtype = graph_[scatter_.value].dtype;
    loops({&scatter_.update, 1}, roots, [&] {
      strip(scatter_.column, "0", columns, roots, [&] {
        const std::string at = strf("(ptrdiff_t){} * {} + l", text_.name(scatter_.row), columns);
        const std::string old = loaded(strf("a{}[{}]", scatter_.table, at), dtype);
        store(scatter_.table, at,
              apply(scatter_.value, kAdd.formula(dtype), {old, text_.name(scatter_.value)}));
      });
    });
    return finish();
  }

 private:
  const Scatter& scatter_;
};

}  // namespace

std::string emit_fused(const Launch::Part& part) {
  const auto* kernel = std::get_if<Kernel>(&part);
  return kernel ? KernelWriter(*kernel).write() : ScatterWriter(std::get<Scatter>(part)).write();
}

}  // namespace lmc::c
