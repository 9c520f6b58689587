#include "compiler/scan/chunked/chunk_kernel.h"

#include <algorithm>
#include <bit>

#include "compiler/analysis/dataflow.h"
#include "compiler/analysis/node_kinds.h"
#include "compiler/backends/cuda/emit_fused.h"
#include "compiler/ir/division.h"
#include "compiler/ir/origin.h"
#include "compiler/ops/checks.h"
#include "compiler/ops/ops.h"
#include "compiler/ops/runs.h"
#include "compiler/passes/loops/scan_span.h"
#include "compiler/passes/simplify/eliminate_common_subexpressions.h"
#include "compiler/scan/chunked/tiled_chunk.h"
#include "compiler/scan/local/gpu/block_plan.h"
#include "compiler/scan/local/nest.h"
#include "compiler/scan/strategy.h"

namespace lmc {
namespace {

constexpr int64_t kLongestChunk = 64;
// A thread has 32 elements of the state, and as many of its gradient.
constexpr int64_t kMostStateElements = int64_t{32} * cuda::kThreads;
constexpr int64_t kMostKeys = 256;
// A matmul takes about as long as its warps take to load their operands.
constexpr double kMultipliesPerCycle = 400;
constexpr double kCyclesOfAChunk = 1000;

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

/// How many of each part a chunk has.
struct Counts {
  int64_t feedbacks = 0;
  int64_t outers;
  int64_t queries;  ///< of reads and feedbacks

  explicit Counts(const LinearForm& form) : outers(std::ssize(form.outers)) {
    for (const LinearForm::Outer& outer : form.outers) feedbacks += outer.row.query ? 1 : 0;
    queries = feedbacks + std::ssize(form.reads);
  }
};

class KernelRecorder {
 public:
  KernelRecorder(Scan whole, const LinearForm& form, const CompileOptions& options)
      : whole_(whole),
        form_(form),
        options_(options),
        counts_(form),
        keys_(form.axes.whole().end()[-2].extent()),
        columns_(form.axes.whole().back().extent()),
        has_vector_decay_(form.decay && form.decay.shape().end()[-2] != 1) {}

  KernelResults record() {
    require_form();
    choose_sizes();
    const Scan plain = plain_scan();
    const Tasks tasks = cut(plain);
    const Values results =
        record_nest(plain, tasks, tasks.cuts.empty() ? Shape{1} : tasks.counts(),
                    {.strategy = std::string(ScanChoice::kLocal),
                     .reason = reason(plain, tasks),
                     .tiling = ThreadLayout::of_tiles({keys_, columns_}, cuda::kThreads).numbers(),
                     .threads = cuda::kThreads},
                    [&](Scan part) { return in_chunks(part); });
    KernelResults found{results[0]};
    for (const size_t place : reads_)
      found.reads.push_back(slice(results[place], 0, 0, whole_.steps()));
    return found;
  }

 private:
  void require_form() const {
    if (!form_.decay || !is_exponential(form_.decay))
      throw Unfit("its decay is not known to be an exponential, a sigmoid or a mask");
    if (counts_.feedbacks > 1) throw Unfit("more than one of its outer products reads the state");
    if (keys_ > kMostKeys) throw Unfit("its keys have more than {} elements", kMostKeys);
  }

  int64_t levels() const { return has_vector_decay_ ? std::countr_zero<uint64_t>(length_) : 1; }

  /// The matrices that the gradient's matmuls read, in 16 bits.
  int64_t matrix_bytes() const {
    const auto bytes = [](int64_t rows, int64_t columns) { return 2 * rows * (columns + 8); };
    const int64_t vectors = counts_.queries + counts_.outers;
    const int64_t squares = counts_.queries * counts_.outers * (levels() + 1) +
                            3 * counts_.feedbacks * std::countr_zero<uint64_t>(length_);
    return 2 * bytes(keys_, columns_) + vectors * (levels() + 1) * bytes(length_, keys_) +
           2 * vectors * bytes(length_, columns_) + squares * bytes(length_, length_);
  }

  void choose_sizes() {
    while (keys_ * columns_ > kMostStateElements && columns_ % (2 * kTile) == 0) columns_ /= 2;
    if (keys_ * columns_ > 2 * kMostStateElements)
      throw Unfit("its state does not fit a thread block");
    const bool has_room =
        !has_vector_decay_ && counts_.feedbacks == 0 && keys_ * columns_ < kMostStateElements;
    length_ = has_room ? kLongestChunk : kLongestChunk / 2;
    // The rest is for inputs and partial sums.
    while (4 * matrix_bytes() > 3 * options_.target.shared_bytes_per_block) {
      if (length_ == kTile) throw Unfit("the matrices of a chunk do not fit in shared memory");
      length_ /= 2;
    }
  }

  /// The step in its standard form, over whole chunks. It also emits the coefficients, so that they
  /// can be found again in a task. From here on, `form_` has their stacks.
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
                                                 length_, whole_.reverse()));
    }
    const Value real = are_real(whole_.steps(), length_);
    const Value first = form_.axes.standard(widened(whole_.initial(form_.carry)));

    Scan scan = Scan::create(divide_up(whole_.steps(), length_) * length_, whole_.reverse());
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
    }
    each_coefficient(form_, [&](Value& x) { x = scan.add_emit(x); });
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
    const auto value_of = [&](const LinearForm::Row& row, Value reached) {
      Value sum = lmc::sum((row.query ? row.query : zeros(state.type())) * state, {-2}, kKeepAxes);
      if (reached) sum = select(reached > 0, sum, 0);
      return row.value ? sum + row.value : sum;
    };
    Value next = form_.decay * state;
    for (const auto& [key, row] : form_.outers) {
      if (row.query || row.value) next = next + key * (row.query ? value_of(row, {}) : row.value);
    }
    scan.next(0) = next;
    for (const LinearForm::Read& read : form_.reads)
      reads_.push_back(scan.add_emit(value_of(read.row, read.reached)).index());
  }

  Tasks cut(Scan plain) const {
    const Value state = plain.carry(0);
    Tasks tasks;
    for (Cut& cut : find_cuts(plain)) {
      const int64_t from_end = state.rank() - cut.places.at(state);
      if (from_end == 2 || (from_end == 1 && cut.extent == columns_)) continue;
      if (from_end == 1) cut.block = columns_;
      tasks.cuts.push_back(std::move(cut));
    }
    if (tasks.part_type(state).elements() != keys_ * columns_)
      throw Unfit("its coefficients mix its rows or its heads");
    return tasks;
  }

  double microseconds(const Tasks& tasks) const {
    const int64_t with_state = (counts_.queries + counts_.outers) * keys_ * columns_;
    const int64_t within =
        counts_.queries * counts_.outers * length_ * (levels() * keys_ + columns_);
    const int64_t to_solve = counts_.feedbacks * 16 * length_ * length_;
    const double cycles =
        kCyclesOfAChunk +
        static_cast<double>(length_ * (with_state + within + to_solve)) / kMultipliesPerCycle;
    const int64_t turns = ceil_div(tasks.count().bound(), options_.target.multiprocessors) *
                          ceil_div(whole_.steps().bound(), length_);
    return cycles * static_cast<double>(turns) / options_.target.costs.cycles;
  }

  std::string reason(Scan plain, const Tasks& tasks) const {
    std::string why = "--scan asks for it";
    if (options_.scan == ScanStrategy::kAuto) {
      why = strf("it should take about {:.0f} us in chunks", microseconds(tasks));
      try {
        const double rival = BlockPlan::of(plain, options_.target).microseconds;
        why += strf(" and {:.0f} us step by step in registers", rival);
        if (rival < microseconds(tasks)) why.clear();
      } catch (const Unfit& unfit) {
        why += strf(", and {}", unfit.what());
      }
    }
    if (why.empty()) throw Unfit("its steps should be quicker than chunks");
    return strf("{}; {}; {} for chunks of {} steps on tensor cores", why, description_,
                counted(tasks.count().bound(), "block"), length_);
  }

  Values in_chunks(Scan part) const {
    const Dim count = part.steps().divided_by(length_).value();
    Values sequences;
    for (size_t i = 0; i < part.sequence_count(); ++i)
      sequences.push_back(
          reshape(part.sequence(i), joined({count, length_}, part.slice(i).shape())));
    const Value first = reshape(part.initial(0), {keys_, columns_});
    Scan chunks = Scan::create(count, part.reverse());
    chunks.node().notes = {
        .choice = part.node().notes.choice, .recomputes = true, .saved_as = rounded_};
    chunks.add_carry(first);
    ValueMap all;
    for (size_t i = 0; i < sequences.size(); ++i)
      all[part.slice(i)] = chunks.add_sequence(sequences[i]);

    Values stacks;
    {
      const InsertionPoint body(chunks.body());
      for (const Value read : add_chunk(part, chunks, all)) stacks.push_back(chunks.add_emit(read));
    }
    merge_equal_nodes(chunks.body());
    Values results = part.node().results();
    results[0] = reshape(chunks.final(0), results[0].shape());
    for (size_t i = 0; const size_t place : reads_)
      results[place] = reshape(stacks[i++], results[place].shape());
    return results;
  }

  /// Returns the reads.
  Values add_chunk(Scan part, Scan chunks, ValueMap& all) const {
    const std::function<Value(Value)> at_each_step = [&](Value x) {
      if (all.contains(x)) return all.at(x);
      if (!part.body().defines(x)) return x;
      const Node& node = *x.node();
      Runs runs{node, length_, node.operands};
      bool varies = false;
      for (size_t i = 0; i < node.operands.size(); ++i) {
        runs.operands[i] = at_each_step(node.operand(i));
        varies |= runs.varies(i);
      }
      return all[x] = varies ? run_all(runs)
                             : create(node.op(), runs.operands, node.attributes, x.type()).result();
    };
    const auto matrix = [&](Value stack, int64_t width) -> Value {
      if (!stack) return {};
      const Value emit = part.body().yields[stack.index()];
      const Value rows = broadcast(at_each_step(emit), joined({length_}, emit.shape()));
      return broadcast(reshape(rows, {length_, emit.type().elements()}), {length_, width});
    };
    ChunkForm chunk{log_of_decay(matrix(form_.decay, has_vector_decay_ ? keys_ : 1))};
    chunk.reverse = part.reverse();
    for (const auto& [key, row] : form_.outers)
      chunk.outers.push_back(
          {matrix(key, keys_), {matrix(row.query, keys_), matrix(row.value, columns_)}});
    for (const LinearForm::Read& read : form_.reads) {
      chunk.queries.push_back(read.row.query ? matrix(read.row.query, keys_)
                                             : zeros({DType::kF32, {length_, keys_}}));
    }
    auto [state, reads] = record_tiled_chunk(chunk, chunks.carry(0), rounded_);
    chunks.next(0) = state;
    for (size_t i = 0; const LinearForm::Read& read : form_.reads) {
      if (read.reached) reads[i] = select(matrix(read.reached, 1) > 0, reads[i], 0);
      if (read.row.value) reads[i] = reads[i] + matrix(read.row.value, columns_);
      ++i;
    }
    return reads;
  }

  Scan whole_;
  LinearForm form_;
  const CompileOptions& options_;
  DType rounded_ = short_type_of(options_.precision).value();
  Counts counts_;
  std::string description_ = form_.describe(whole_);
  int64_t keys_;
  int64_t columns_;  // of the state, in one block
  bool has_vector_decay_;
  int64_t length_ = 0;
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
