#include "compiler/backends/cpu/function_writer.h"

#include <algorithm>
#include <map>
#include <utility>

namespace lmc::cpu {
namespace {

constexpr int kMostInlinedFunctions = 48;

int count_functions(const ScalarGraph& graph) {
  int count = 0;
  for (ScalarId id = 0; id < graph.size(); ++id) count += graph[id].is_function_call() ? 1 : 0;
  return count;
}

}  // namespace

FunctionWriter::FunctionWriter(const ScalarGraph& graph)
    : graph_(graph), text_(graph, [this](ScalarId id) {
        return (is_copied(id) ? strf("_{}", copy_) : "") + (in_array_.contains(id) ? "[l]" : "");
      }) {
  out_.open("extern \"C\" void {}(void* const* arguments, i64 begin, i64 end)",
            KernelSource::kSymbol);
  out_.line("{}", text_.index_type());
  if (count_functions(graph) > kMostInlinedFunctions) out_.line("LMC_USE_OUTLINED;");
  int position = 0;
  for (const std::string& parameter : parameters(graph.arguments())) {
    out_.line("{0} = static_cast<decltype(a{1})>(arguments[{1}]);", parameter, position++);
  }
  for (size_t i = 0; i < graph.dimension_count(); ++i)
    out_.line("const i64 d{} = reinterpret_cast<i64>(arguments[{}]);", i, position++);
}

void FunctionWriter::close() {
  out_.close();
  defined_ = std::move(outer_scopes_.back());
  outer_scopes_.pop_back();
}

void FunctionWriter::make_copies(uint64_t variables, int count) {
  copied_variables_ = count > 1 ? variables : 0;
  copies_ = count;
}

void FunctionWriter::for_each_copy(const std::function<void()>& write) {
  for (copy_ = 0; copy_ < copies_; ++copy_) write();
  copy_ = 0;
}

void FunctionWriter::bind(ScalarId id, const std::function<std::string()>& expression) {
  const auto write = [&] {
    out_.line("const {} {} = {};", text_.type(id), text_.name(id), expression());
  };
  is_copied(id) ? for_each_copy(write) : write();
  defined_.insert(id);
}

void FunctionWriter::bind(ScalarId id, const std::string& expression) {
  bind(id, [&] { return expression; });
}

void FunctionWriter::define(const std::vector<ScalarId>& roots, uint64_t later) {
  for (ScalarId id : graph_.needed_by(roots, [&](ScalarId id) { return defined_.contains(id); })) {
    if ((graph_[id].variables & later) == 0) bind(id, [&] { return expression(id); });
  }
}

std::string FunctionWriter::expression(ScalarId id) const {
  const bool loads_bool =
      graph_[id].kind == Scalar::Kind::kLoad && graph_[id].dtype == DType::kBool;
  return loads_bool ? strf("load_bool({})", text_.expression(id)) : text_.expression(id);
}

void FunctionWriter::open_loop(ScalarId variable) {
  open("for (index_t v{0} = 0; v{0} < {1}; ++v{0})", variable,
       source_text(graph_.extent(variable)));
  defined_.insert(variable);
}

void FunctionWriter::open_strip(ScalarId variable, const std::string& first,
                                const std::string& count, const std::vector<ScalarId>& roots) {
  define(roots, graph_[variable].variables);
  std::map<ScalarId, std::string> drawn;
  for (ScalarId id : graph_.needed_by(roots, [&](ScalarId id) { return defined_.contains(id); })) {
    if (const auto array = draw_ahead(id, variable, first, count)) drawn[id] = *array;
  }
  out_.line("#pragma omp simd");
  open("for (index_t l = 0; l < {}; ++l)", count);
  bind(variable, first + " + l");
  for (const auto& [id, array] : drawn) bind(id, array + "[l]");
  define(roots);
}

// Four neighbours share the generator's rounds, which the vector loop would run for each of them.
std::optional<std::string> FunctionWriter::draw_ahead(ScalarId id, ScalarId variable,
                                                      const std::string& first,
                                                      const std::string& count) {
  constexpr int64_t kShortest = 16;
  constexpr int64_t kLongest = 8192;  // The array is on the stack.
  const Scalar& draw = graph_[id];
  const int64_t extent = graph_.extent(variable).bound();
  if (!draw.is_draw() || draw.dtype != DType::kF32 || is_copied(id) || extent < kShortest ||
      extent > kLongest) {
    return std::nullopt;
  }
  const ScalarId position = draw.operands[2];
  const bool is_sum = graph_[position].kind == Scalar::Kind::kIndex;
  const Index row =
      (is_sum ? graph_[position].index : Index::of(position)) + Index::of(variable) * -1;
  const auto is_known = [&](const auto& term) { return defined_.contains(term.first); };
  if (!std::ranges::all_of(row.terms, is_known)) return std::nullopt;

  const std::string array = strf("drawn{}", arrays_drawn_++);
  const std::string arguments = expand(draw.pattern.substr(Scalar::kDraw.size()),
                                       {text_.name(draw.operands[0]), text_.name(draw.operands[1]),
                                        text_.index(row) + " + " + first});
  out_.line("const RandomStrip<index_t, {}> {}({}, {};", extent, array, count, arguments);
  return array;
}

void FunctionWriter::write_stores(const std::vector<Store>& stores) {
  for_each_copy([&] {
    for (const Store& store : stores) out_.line("{}", text_.store(store));
  });
}

KernelSource FunctionWriter::finish(const Formula& tasks) {
  out_.close();
  KernelSource source{.text = out_.text(), .blocks = tasks};
  for (const Argument& argument : graph_.arguments()) source.arguments.push_back(argument.address);
  return source;
}

}  // namespace lmc::cpu
