#include "compiler/scan/local/gpu/write_task.h"

#include <algorithm>
#include <bit>
#include <ranges>
#include <set>
#include <utility>

#include "compiler/backends/scalar_text.h"
#include "compiler/kernel/literal.h"
#include "compiler/scan/local/gpu/layout.h"
#include "compiler/scan/local/gpu/runs.h"
#include "compiler/scan/local/gpu/schedule.h"

namespace lmc::cuda {
namespace {

using Loop = BlockProgram::Loop;
using Run = std::vector<ScalarId>;  // loads that one instruction makes

// Registers for loads that are made ahead.
constexpr int64_t kWordsOfASpanAhead = 64;
constexpr int64_t kWordsOfStepsAhead = 40;
constexpr int64_t kMostStepsAhead = 8;
// A short step runs ahead by this many instructions, which hides a load from shared memory.
constexpr int64_t kInstructionsAhead = 128;
constexpr int64_t kMostUnrolledInstructions = 1024;
constexpr int64_t kMostUnrolledCarries = 12;

class TaskWriter {
 public:
  TaskWriter(const BlockProgram& program, std::optional<Stretch> stretch, SourceWriter& out)
      : program_(program),
        graph_(program.graph),
        stretch_(std::move(stretch)),
        schedule_(program),
        instructions_(schedule_.count_instructions()),
        text_(graph_, [](ScalarId) { return ""; }),
        out_(out) {
    find_load_runs();
  }

  void write(const std::string& number) {
    bind(program_.thread, "threadIdx.x");
    if (program_.worker != program_.thread)
      bind(program_.worker, strf("threadIdx.x % {}", program_.workers));
    std::vector<Formula> extents;
    for (const ScalarId coordinate : program_.task) extents.emplace_back(graph_.extent(coordinate));
    for (size_t i = 0; const std::string& text : coordinates(number, extents))
      bind(program_.task[i++], text);
    write_body(0);
  }

 private:
  void bind(ScalarId id, const std::string& expression) {
    out_.line("const {} {} = {};", text_.type(id), text_.name(id), expression);
    defined_.insert(id);
  }

  // Scalars.

  void find_load_runs() {
    std::vector<ScalarId> loads;
    std::vector<Access> accesses;
    for (const ScalarId id : schedule_.live()) {
      if (graph_[id].kind != Scalar::Kind::kLoad) continue;
      loads.push_back(id);
      accesses.push_back({graph_[id].integer, graph_[id].index});
    }
    for (const std::vector<size_t>& places : find_runs(graph_, accesses)) {
      for (const size_t place : places) {
        first_of_run_[loads[place]] = loads[places[0]];
        runs_[loads[places[0]]].push_back(loads[place]);
      }
    }
  }

  std::string read(ScalarId first) {
    arrays_read_.insert(graph_[first].integer);
    return strf("read_run<{}>(&{})", runs_.at(first).size(), text_.expression(first));
  }

  void define(ScalarId id) {
    if (graph_[id].pattern.starts_with(BlockProgram::kMatmul)) {
      for (const ScalarId load : graph_[id].operands) arrays_read_.insert(graph_[load].integer);
      out_.line("const auto {} = {};", text_.name(id), graph_[id].pattern);
      defined_.insert(id);
      return;
    }
    if (graph_[id].kind != Scalar::Kind::kLoad) {
      bind(id, text_.expression(id));
      return;
    }
    const ScalarId first = first_of_run_.at(id);
    if (loaded_.insert(first).second) out_.line("const auto run{} = {};", first, read(first));
    const Run& run = runs_.at(first);
    bind(id, strf("element_of<{}>(run{}, {})", text_.type(id), first,
                  std::ranges::find(run, id) - run.begin()));
  }

  std::vector<ScalarId> missing(const std::vector<ScalarId>& roots) const {
    return graph_.needed_by(roots, [&](ScalarId id) { return defined_.contains(id); });
  }

  /// Those that the roots need, of the loop's own. The assembler keeps shuffles in their order, so
  /// those that can overlap come together.
  void define_for(const std::vector<ScalarId>& roots, size_t loop) {
    std::vector<ScalarId> ids = missing(roots);
    std::erase_if(ids, [&](ScalarId id) { return schedule_.loop_of(id) != loop; });
    std::map<ScalarId, int> rounds;
    for (const ScalarId id : ids) {
      int round = 0;
      for (const ScalarId operand : graph_[id].operands) round = std::max(round, rounds[operand]);
      rounds[id] = round + (graph_[id].pattern.starts_with(BlockProgram::kShuffle) ? 1 : 0);
    }
    std::ranges::stable_sort(ids, {}, [&](ScalarId id) { return rounds.at(id); });
    for (const ScalarId id : ids) define(id);
  }

  // Statements.

  bool is_for_workers(size_t loop) const {
    return program_.loops[loop].depth > 1 && program_.workers < program_.threads;
  }

  void write_barrier(size_t loop) {
    out_.line("meet<{}, {}>();", is_for_workers(loop) ? program_.workers : program_.threads,
              is_for_workers(loop) ? 1 : 0);
  }

  void write_body(size_t loop) {
    std::set<int64_t> read_earlier = std::exchange(arrays_read_, {});
    const std::vector<BlockSchedule::Phase>& phases = schedule_.phases_of(loop);
    for (int phase = 0; phase < std::ssize(phases); ++phase) {
      if (phase > 0) {
        write_barrier(loop);
        read_earlier.merge(std::exchange(arrays_read_, {}));
      }
      if (program_.loops[loop].depth > 1) define_phase(loop, phase);
      for (const BlockProgram::Statement* statement : phases[phase]) {
        define_for(program_.roots(*statement), loop);
        statement->loop ? write_loop(*statement->loop) : write_stores(statement->writes);
      }
    }
    replace_carries(loop);
    const auto is_soon_overwritten = [&](int64_t argument) {
      const auto array = program_.arrays.find(argument);
      return array != program_.arrays.end() && array->second.loop == loop &&
             schedule_.phase_of_array(argument) == 0;
    };
    if (loop != 0 && std::ranges::any_of(arrays_read_, is_soon_overwritten)) write_barrier(loop);
    arrays_read_.merge(read_earlier);
  }

  // All that follows from the carries is computed as soon as it can be. The assembler moves nothing
  // across a barrier, so a sum that waited for the step's end would keep all its terms in
  // registers.
  void define_phase(size_t loop, int phase) {
    const BlockSchedule::Phase& statements = schedule_.phases_of(loop)[phase];
    if (std::ranges::any_of(statements, [](const auto* each) { return each->loop.has_value(); }))
      return;
    std::vector<ScalarId> roots;
    std::ranges::copy_if(schedule_.live(), std::back_inserter(roots), [&](ScalarId id) {
      return schedule_.loop_of(id) == loop && schedule_.is_fed(id) &&
             schedule_.phase_of(id) == phase;
    });
    for (const BlockProgram::Statement* statement : statements)
      std::ranges::copy(program_.roots(*statement), std::back_inserter(roots));
    define_for(roots, loop);
  }

  // Every scalar is a constant, so one carry can take another's value.
  void replace_carries(size_t loop) {
    std::vector<ScalarId> nexts;
    for (const BlockProgram::Carry& carry : program_.loops[loop].carries)
      nexts.push_back(carry.next);
    define_for(nexts, loop);
    for (const BlockProgram::Carry& carry : program_.loops[loop].carries)
      out_.line("{} = {};", text_.name(carry.final), text_.name(carry.next));
  }

  void write_stores(const std::vector<BlockProgram::Write>& writes) {
    std::map<std::optional<ScalarId>, std::vector<Store>> by_condition;
    for (const auto& [store, condition] : writes) by_condition[condition].push_back(store);
    for (const auto& [condition, stores] : by_condition) {
      std::vector<Access> accesses;
      for (const Store& store : stores) accesses.push_back({store.argument, store.index});
      for (const std::vector<size_t>& run : find_runs(graph_, accesses)) {
        std::vector<std::string> values;
        for (const size_t place : run) values.push_back(text_.name(stores[place].value));
        out_.line("{}write_run(&a{}[{}], {});", condition ? strf("if (v{}) ", *condition) : "",
                  stores[run[0]].argument, text_.index(stores[run[0]].index), join(values, ", "));
      }
    }
  }

  // Loops.

  /// The loads that a loop makes some iterations before it needs them.
  struct Ahead {
    std::vector<ScalarId> runs;
    int64_t iterations = 1;
  };

  // Its array must not be the loop's own, and its index must follow from the time alone.
  bool can_load_ahead(ScalarId load, size_t loop) const {
    const auto array = program_.arrays.find(graph_[load].integer);
    if (schedule_.loop_of(load) != loop ||
        (array != program_.arrays.end() && array->second.loop == loop))
      return false;
    return std::ranges::all_of(missing(graph_[load].operands),
                               [&](ScalarId id) { return graph_[id].is_index; });
  }

  Ahead find_loads_ahead(size_t loop) const {
    const bool is_step = program_.loops[loop].depth > 1;
    std::map<int64_t, Ahead> by_argument;
    std::map<int64_t, int64_t> words;
    for (const auto& [first, run] : runs_) {
      if (!can_load_ahead(first, loop)) continue;
      by_argument[graph_[first].integer].runs.push_back(first);
      words[graph_[first].integer] += ceil_div(std::ssize(run) * byte_size(graph_[first].dtype), 4);
    }
    std::vector<std::pair<int64_t, int64_t>> smallest_first;
    for (const auto& [argument, count] : words) smallest_first.emplace_back(count, argument);
    std::ranges::sort(smallest_first);
    const int64_t room = is_step ? kWordsOfStepsAhead : kWordsOfASpanAhead;
    Ahead ahead;
    int64_t taken = 0;
    for (const auto& [count, argument] : smallest_first) {
      if (taken + count > room) break;
      taken += count;
      std::ranges::copy(by_argument[argument].runs, std::back_inserter(ahead.runs));
    }
    if (is_step && taken > 0) {
      const int64_t useful = std::min(kInstructionsAhead / instructions_[loop], room / taken);
      ahead.iterations = std::bit_floor<uint64_t>(std::clamp<int64_t>(useful, 1, kMostStepsAhead));
    }
    return ahead;
  }

  void bind_time(const Loop& loop, const std::string& step) {
    bind(loop.time,
         loop.reverse ? strf("{} - {}", source_text(loop.steps - 1, "int"), step) : step);
  }

  void load_ahead(const Loop& loop, const Ahead& ahead, const std::string& step) {
    if (ahead.runs.empty()) return;
    const std::set<ScalarId> outside = defined_;
    out_.open("");
    bind_time(loop, strf("min({}, {})", step, source_text(loop.steps - 1, "int")));
    for (const ScalarId first : ahead.runs) {
      for (const ScalarId id : missing(graph_[first].operands)) define(id);
      out_.line("ahead{}[turn] = {};", first, read(first));
    }
    out_.close();
    defined_ = outside;
  }

  /// Short steps overlap with their neighbours.
  int64_t unrolling(size_t number, const Ahead& ahead) const {
    const Loop& loop = program_.loops[number];
    if (loop.depth < 2) return 1;
    const int64_t fitting = kMostUnrolledInstructions / instructions_[number];
    if (loop.steps.is_static() && loop.steps.extent() <= fitting) return loop.steps.extent();
    const bool has_registers = std::ssize(loop.carries) <= kMostUnrolledCarries;
    return has_registers
               ? std::bit_floor<uint64_t>(std::clamp<int64_t>(fitting / ahead.iterations, 1, 4))
               : 1;
  }

  void write_loop(size_t number) {
    const Loop& loop = program_.loops[number];
    const Ahead ahead = find_loads_ahead(number);
    const bool is_stretch = stretch_ && stretch_->loop == number;
    const std::string start = is_stretch ? stretch_->first : "0";
    const std::string steps = is_stretch ? stretch_->end : source_text(loop.steps, "int");
    for (size_t i = 0; i < loop.carries.size(); ++i) {
      const BlockProgram::Carry& carry = loop.carries[i];
      out_.line("{} {} = {};", text_.type(carry.final), text_.name(carry.final),
                is_stretch && stretch_->resumes ? strf("carry{}", i) : text_.name(carry.initial));
    }
    const bool leaves_helpers = is_for_workers(number) && !is_for_workers(loop.parent);
    out_.open("if ({})", leaves_helpers ? strf("threadIdx.x < {}", program_.workers)
                                        : strf("{} < {}", start, steps));
    for (const ScalarId first : ahead.runs) {
      out_.line("Run<{}, {}> ahead{}[{}];", text_.type(first), runs_.at(first).size(), first,
                ahead.iterations);
    }
    if (!ahead.runs.empty()) {
      out_.line("EACH(turn, {})", ahead.iterations);
      load_ahead(loop, ahead, start + " + turn");
    }
    out_.line("#pragma unroll {}", unrolling(number, ahead));
    out_.open("for (int first = {}; first < {}; first += {}) EACH(turn, {})", start, steps,
              ahead.iterations, ahead.iterations);
    // A stretch may have any length, but an outermost loop takes one turn at a time.
    if (!loop.steps.divided_by(ahead.iterations))
      out_.line("if (first + turn >= {}) break;", steps);
    for (const ScalarId first : ahead.runs) out_.line("const auto run{0} = ahead{0}[turn];", first);
    load_ahead(loop, ahead, strf("first + turn + {}", ahead.iterations));
    loaded_.insert(ahead.runs.begin(), ahead.runs.end());
    bind_time(loop, "(first + turn)");
    for (const BlockProgram::Carry& carry : loop.carries)
      bind(carry.current, text_.name(carry.final));
    write_body(number);
    out_.close();
    out_.close();
    for (const BlockProgram::Carry& carry : loop.carries) defined_.insert(carry.final);
    if (is_stretch) end_stretch(loop);
    // The next loop's arrays take the place of this one's.
    if (has_arrays_inside(number)) write_barrier(loop.parent);
  }

  void end_stretch(const Loop& loop) {
    if (stretch_->resumes) {
      out_.line("if (!({})) return;", stretch_->is_last);
      return;
    }
    for (size_t i = 0; i < loop.carries.size(); ++i)
      out_.line("carry{} = {};", i, text_.name(loop.carries[i].final));
  }

  bool has_arrays_inside(size_t loop) const {
    return std::ranges::any_of(program_.arrays, [&](const auto& entry) {
      size_t owner = entry.second.loop;
      while (owner > loop) owner = program_.loops[owner].parent;
      return owner == loop;
    });
  }

  const BlockProgram& program_;
  const ScalarGraph& graph_;
  std::optional<Stretch> stretch_;
  BlockSchedule schedule_;
  Extents instructions_;
  ScalarText text_;
  SourceWriter& out_;
  std::map<ScalarId, Run> runs_;  // by their first load
  std::map<ScalarId, ScalarId> first_of_run_;
  std::set<ScalarId> defined_;
  std::set<ScalarId> loaded_;
  std::set<int64_t> arrays_read_;  // since the last barrier of the loop that is being written
};

}  // namespace

void write_task(const BlockProgram& program, const std::string& number,
                const std::optional<Stretch>& stretch, SourceWriter& out) {
  TaskWriter(program, stretch, out).write(number);
}

}  // namespace lmc::cuda
