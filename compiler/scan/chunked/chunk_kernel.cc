#include "compiler/scan/chunked/chunk_kernel.h"

#include <algorithm>
#include <ranges>

#include "compiler/analysis/dataflow.h"
#include "compiler/analysis/node_kinds.h"
#include "compiler/backends/cuda/emit_fused.h"
#include "compiler/ir/division.h"
#include "compiler/ir/origin.h"
#include "compiler/ops/checks.h"
#include "compiler/ops/ops.h"
#include "compiler/ops/runs.h"
#include "compiler/passes/loops/scan_span.h"
#include "compiler/scan/chunked/chunk_loop.h"
#include "compiler/scan/chunked/chunk_sizes.h"
#include "compiler/scan/chunked/tiled_chunk.h"
#include "compiler/scan/local/gpu/block_plan.h"
#include "compiler/scan/local/nest.h"
#include "compiler/scan/strategy.h"

namespace lmc {
namespace {

// Its matmuls are small, and each waits for the last.
constexpr int kThreadsOfASolver = 128;

/// Calls visit(value) for each coefficient that is there.
void each_coefficient(auto& form, const auto& visit) {
  const auto take = [&](auto& x) {
    if (x) visit(x);
  };
  take(form.decay);
  for (auto& [key, row] : form.outers) {
    take(key);
    take(row.query);
    take(row.value);
  }
  for (auto& read : form.reads) {
    take(read.row.query);
    take(read.row.value);
    take(read.reached);
  }
}

class KernelRecorder {
 public:
  KernelRecorder(Scan whole, const LinearForm& form, const CompileOptions& options)
      : whole_(whole), form_(form), options_(options), sizes_(form, options.target) {
    form_.reads = form.short_reads;
  }

  KernelResults record() {
    if (!form_.decay || !is_exponential(form_.decay))
      throw Unfit("its decay is not known to be an exponential, a sigmoid or a mask");
    const Scan plain = plain_scan();
    Tasks tasks = cut(plain);
    const int64_t blocks = tasks.count().bound();
    const std::string why = strf(
        "{}; {}; {} for chunks of {} steps on tensor cores",
        options_.scan == ScanStrategy::kAuto ? require_a_gain(plain, blocks) : "--scan asks for it",
        description_, counted(blocks, "task"), sizes_.length);
    add_squares(plain, tasks);
    const Values results =
        record_tasks(plain, tasks, why, cuda::kThreads, [&](Scan part) { return in_chunks(part); });
    KernelResults found{results[0]};
    for (const size_t place : reads_)
      found.reads.push_back(slice(results[place], 0, 0, whole_.steps()));
    return found;
  }

 private:
  /// The step in its standard form, over whole chunks. It also emits the coefficients, so that they
  /// can be found again in a task. `chunk_` gets their stacks.
  Scan plain_scan() {
    Values wanted;
    each_coefficient(form_, [&](Value x) { wanted.push_back(x); });
    const ValueSet needed = reachable(wanted, [&](Value x) {
      return x.node() && whole_.body().defines(x) ? inputs(*x.node()) : Values();
    });
    std::vector<std::pair<Value, Value>> sequences;
    for (const Value argument : whole_.body().arguments()) {
      if (!needed.contains(argument)) continue;
      const Value sequence = sequence_of(whole_, argument);
      sequences.emplace_back(argument, filled_up(sequence ? sequence : whole_.add_emit(argument),
                                                 sizes_.length, whole_.reverse()));
    }
    const Value real = are_real(whole_.steps(), sizes_.length);
    const Value first = form_.axes.standard(widened(whole_.initial(form_.carry)));

    Scan scan =
        Scan::create(divide_up(whole_.steps(), sizes_.length) * sizes_.length, whole_.reverse());
    const Value state = scan.carry(scan.add_carry(first));
    ValueMap copies;
    for (const auto& [argument, sequence] : sequences)
      copies[argument] = scan.add_sequence(sequence);
    {
      const InsertionPoint body(scan.body());
      for (const Node& node : whole_.body().nodes) {
        if (std::ranges::any_of(node.results(), [&](Value x) { return needed.contains(x); }))
          clone(node, copies);
      }
      each_coefficient(form_, [&](Value& x) { x = lookup(copies, x); });
      if (real) add_step_masks(scan.add_sequence(real));
      add_step(scan, state);
      chunk_ = ChunkForm::of(form_, whole_.reverse());
    }
    chunk_.each([&](Value& x, ChunkForm::Width /*width*/) { x = scan.add_emit(x); });
    trim(scan, Leaving{[](const Node& node) {
           return regroups(node) || is_product(node) || node.is(kGather);
         }});
    for (const Node& node : scan.body().nodes) {
      if (!node.operands.empty() && (!can_run_all(node) || is_opaque(node)))
        throw Unfit("its coefficients need {}", as_written(node));
    }
    return scan;
  }

  void add_step_masks(Value is_real) {
    form_.decay = select(is_real, form_.decay, 1);
    for (LinearForm::Outer& outer : form_.outers) outer.key = select(is_real, outer.key, 0);
  }

  void add_step(Scan scan, Value state) {
    const auto value_of = [&](const LinearForm::Row& row, Value reached, Value s) {
      Value sum = lmc::sum((row.query ? row.query : zeros(s.type())) * s, {-2}, kKeepAxes);
      if (reached) sum = select(reached > 0, sum, 0);
      return row.value ? sum + row.value : sum;
    };
    Value next = form_.decay * state;
    for (const auto& [key, row] : form_.outers) {
      if (row.query || row.value)
        next = next + key * (row.query ? value_of(row, {}, state) : row.value);
    }
    scan.next(0) = next;
    for (const LinearForm::Read& read : form_.reads) {
      const Value value = value_of(read.row, read.reached, read.is_of_next ? next : state);
      reads_.push_back(scan.add_emit(value).index());
    }
  }

  /// One that is the same at every step is hoisted, and then nothing ties it to the state.
  static bool cut_coefficients(Scan plain, int64_t from_end, Cut& cut) {
    return std::ranges::all_of(plain.body().yields, [&](Value x) {
      const int64_t axis = x.rank() - from_end;
      if (axis < 0 || x.shape()[axis] != cut.extent || cut.places.contains(x)) return true;
      std::optional<AxisFollower::Places> more = AxisFollower(plain, x, axis).find_cuts();
      if (more) cut.places.merge(*more);
      return more.has_value();
    });
  }

  Tasks cut(Scan plain) const {
    const Value state = plain.carry(0);
    Tasks tasks;
    for (Cut& cut : find_cuts(plain)) {
      const int64_t from_end = state.rank() - cut.places.at(state);
      if (from_end == 2 || (from_end == 1 && cut.extent == sizes_.columns)) continue;
      if (from_end == 1) cut.block = sizes_.columns;
      if (cut_coefficients(plain, from_end, cut)) tasks.cuts.push_back(std::move(cut));
    }
    if (tasks.part_type(state).elements() != sizes_.keys * sizes_.columns)
      throw Unfit("its coefficients mix its rows or its heads");
    return tasks;
  }

  /// Says how it compares with the steps of a local scan.
  std::string require_a_gain(Scan plain, int64_t blocks) const {
    const double own = sizes_.microseconds(blocks, whole_.steps().bound(), options_.target);
    const std::string estimate = strf("it should take about {:.0f} us in chunks", own);
    double rival = 0;
    try {
      rival = BlockPlan::of(plain, options_.target).microseconds;
    } catch (const Unfit& unfit) {
      return strf("{}, and {}", estimate, unfit.what());
    }
    if (rival < own) throw Unfit("its steps should be quicker than chunks");
    return strf("{} and {:.0f} us step by step in registers", estimate, rival);
  }

  Values record_tasks(Scan plain, const Tasks& tasks, const std::string& why, int threads,
                      const std::function<Values(Scan part)>& finish) const {
    return record_nest(
        plain, tasks, tasks.cuts.empty() ? Shape{1} : tasks.counts(),
        {.strategy = std::string(ScanChoice::kLocal),
         .reason = why,
         .tiling = ThreadLayout::of_tiles({sizes_.keys, sizes_.columns}, threads).numbers(),
         .threads = threads},
        finish);
  }

  /// Records a nest for the chunks' squares, which the plain scan gets as its last sequences: a row
  /// of each for each step.
  void add_squares(Scan plain, Tasks& tasks) const {
    if (sizes_.squares() == 0) return;
    const Value state = plain.carry(0);
    const auto is_of_columns = [&](const Cut& cut) {
      return cut.places.at(state) == state.rank() - 1;
    };
    const auto cut_by_head = [&](Value row) {
      for (Cut& cut : tasks.cuts) {
        if (!is_of_columns(cut)) cut.places[row] = cut.places.at(state);
      }
    };
    Type row{rounded_, state.shape()};
    row.shape.end()[-2] = 1;
    row.shape.back() = sizes_.length;
    const size_t first = plain.node().results().size();
    for (int64_t i = 0; i < sizes_.squares(); ++i) {
      const InsertionPoint end(plain.body());
      cut_by_head(plain.body().yields[plain.add_emit(zeros(row)).index()]);
    }
    Tasks heads = tasks;
    std::erase_if(heads.cuts, is_of_columns);
    const Values results =
        record_tasks(plain, heads, "no chunk needs another for its scores",
                     sizes_.has_vector_decay ? cuda::kThreads : kThreadsOfASolver,
                     [&](Scan part) { return with_squares(part, first); });
    for (const Value square : results | std::views::drop(first))
      cut_by_head(plain.add_sequence(square));
  }

  Values with_squares(Scan part, size_t first) const {
    ChunkLoop loop(part, sizes_.length);
    Values results = part.node().results();
    const Values stacks = loop.emit([&] {
      Values squares = record_squares(matrices(loop), rounded_);
      for (Value& square : squares) square = cast(square, rounded_);
      return squares;
    });
    for (size_t place = first; const Value stack : stacks) {
      results[place] = reshape(stack, results[place].shape());
      ++place;
    }
    return results;
  }

  Values in_chunks(Scan part) const {
    const Value first = reshape(part.initial(0), {sizes_.keys, sizes_.columns});
    ChunkLoop loop(part, sizes_.length);
    loop.chunks.node().notes.saved_as = rounded_;
    loop.chunks.add_carry(first);
    const Values stacks = loop.emit([&] {
      Values squares;
      for (size_t i = part.sequence_count() - sizes_.squares(); i < part.sequence_count(); ++i)
        squares.push_back(widened(loop.matrix(part.slice(i), sizes_.length)));
      auto [state, reads] =
          record_tiled_chunk(matrices(loop), squares, loop.chunks.carry(0), rounded_);
      loop.chunks.next(0) = state;
      return reads;
    });
    Values results = part.node().results();
    results[0] = reshape(loop.chunks.final(0), results[0].shape());
    for (size_t i = 0; const size_t place : reads_)
      results[place] = reshape(stacks[i++], results[place].shape());
    return results;
  }

  ChunkForm matrices(ChunkLoop& loop) const {
    using enum ChunkForm::Width;
    ChunkForm chunk = chunk_;
    chunk.each([&](Value& x, ChunkForm::Width width) {
      const int64_t columns = width == kKeys     ? sizes_.keys
                              : width == kValues ? loop.steps.carry(0).shape().back().extent()
                                                 : 1;
      x = loop.matrix(loop.steps.body().yields[x.index()], columns);
    });
    return chunk;
  }

  Scan whole_;
  LinearForm form_;
  ChunkForm chunk_;
  const CompileOptions& options_;
  DType rounded_ = short_type_of(options_.precision).value();
  ChunkSizes sizes_;
  std::string description_ = form_.describe(whole_);
  std::vector<size_t> reads_;  // among the plain scan's results
};

}  // namespace

KernelResults record_chunk_kernel(Scan scan, const LinearForm& form,
                                  const CompileOptions& options) {
  return KernelRecorder(scan, form, options).record();
}

bool suits_chunk_kernel(Value carry, const CompileOptions& options) {
  const Shape shape = without_ones(carry.shape());
  const auto is_tiled = [](const Dim& extent) {
    return extent.is_static() && extent.extent() % kTile == 0;
  };
  return short_type_of(options.precision) && !options.shard &&
         computed_in(carry.dtype()) == DType::kF32 && shape.size() >= 2 &&
         std::all_of(shape.end() - 2, shape.end(), is_tiled);
}

}  // namespace lmc
