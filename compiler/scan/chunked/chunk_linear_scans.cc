#include "compiler/scan/chunked/chunk_linear_scans.h"

#include <algorithm>
#include <bit>

#include "compiler/analysis/all_steps.h"
#include "compiler/analysis/dataflow.h"
#include "compiler/analysis/dead_code.h"
#include "compiler/analysis/node_kinds.h"
#include "compiler/ir/rewrite.h"
#include "compiler/kernel/memory.h"
#include "compiler/ops/checks.h"
#include "compiler/ops/custom_gradient.h"
#include "compiler/ops/ops.h"
#include "compiler/passes/loops/hoist_from_scan.h"
#include "compiler/scan/chunked/chunk_kernel.h"
#include "compiler/scan/chunked/chunks.h"
#include "compiler/scan/chunked/linear_form.h"
#include "compiler/scan/strategy.h"

namespace lmc {
namespace {

constexpr uint64_t kChunkLength = 32;
constexpr int64_t kLeastStepsOfAKernel = 16;

void run_stepwise(Node& scan, const std::string& reason) {
  scan.notes.choice = {std::string(ScanChoice::kStepwise), reason};
}

/// Takes a copy of the scan for the coefficients, and makes another for what follows the reads. The
/// state is dead code in both.
class Rewriter {
 public:
  Rewriter(Scan before, LinearForm form)
      : before_(before),
        form_(std::move(form)),
        batch_(form_.axes.whole().begin(), form_.axes.whole().end() - 2),
        keys_(form_.axes.whole().end()[-2]),
        values_(form_.axes.whole().back()),
        dtype_(computed_in(before.carry(form_.carry).dtype())) {}

  /// As a kernel of its own where that can take it, and else, if it must, as a library's matmuls.
  Values record(const CompileOptions& options) {
    const size_t result_count = before_.node().results().size();
    const Value initial = before_.initial(form_.carry);
    const bool must = options.scan != ScanStrategy::kAuto;
    if (must)
      run_stepwise(before_.node(), "it computes what the chunks need, or what follows from them");
    std::optional<KernelResults> found;
    std::string refusal;
    try {
      if (suits_chunk_kernel(initial, options))
        found = record_chunk_kernel(before_, form_, options);
    } catch (const Unfit& unfit) {
      refusal = strf("; it has no kernel of its own, since {}", unfit.what());
    }
    if (!found && !must) throw Unfit("{}", refusal);
    const auto [last, reads] = found ? *found : as_matmuls(refusal);

    Values results = after(reads).results();
    results.resize(result_count);
    results[form_.carry] = cast(form_.axes.restore(last, initial.shape()), initial.dtype());
    return results;
  }

 private:
  KernelResults as_matmuls(const std::string& remark) {
    const Value first = reshape(form_.axes.standard(cast(before_.initial(form_.carry), dtype_)),
                                {product(batch_), keys_, values_});
    const auto length = static_cast<int64_t>(
        std::min(std::bit_ceil<uint64_t>(before_.steps().bound()), kChunkLength));
    const auto [last, reads] = record_chunks(coefficients(), first, length, before_.reverse());
    run_stepwise(*last.node(), strf("its steps are chunks of {}, in which {}{}", length,
                                    form_.describe(before_), remark));
    KernelResults results{reshape(last, form_.axes.whole())};
    for (int64_t i = 0; const LinearForm::Read& read : form_.reads) {
      Value all = slice(reads, 2, i++, 1);
      if (read.reached) all = select(stacked({read.reached}, 1) > 0, all, 0);
      if (read.row.value) all = all + stacked({read.row.value}, values_);
      results.reads.push_back(
          reshape(all, joined(joined({before_.steps()}, batch_), {1, values_})));
    }
    return results;
  }

  /// Has the first copy emit these vectors of each state: [steps, n, rows, width].
  Value stacked(const Values& rows, const Dim& width) {
    const InsertionPoint end(before_.body());
    Values parts;
    for (const Value row : rows) {
      const Type part{dtype_, {product(batch_), 1, width}};
      if (!row) {
        parts.push_back(zeros(part));
        continue;
      }
      const Shape own(row.shape().begin(), row.shape().end() - 2);
      const Value vector = reshape(row, joined(own, {row.shape().end()[-2] * row.shape().back()}));
      parts.push_back(reshape(broadcast(vector, joined(batch_, {width})), part.shape));
    }
    return before_.add_emit(concat(parts, 1));
  }

  Coefficients coefficients() {
    std::vector<LinearForm::Outer> outers = form_.outers;
    if (outers.empty()) outers.emplace_back();  // The chunks need one, if only of zeros.
    Values keys, values, feedbacks, queries;
    for (const auto& [key, row] : outers) {
      keys.push_back(key);
      values.push_back(row.value);
      feedbacks.push_back(row.query);
    }
    for (const LinearForm::Read& read : form_.reads) queries.push_back(read.row.query);
    const bool has_feedback = !std::ranges::all_of(feedbacks, std::logical_not());
    return {.decays = stacked({form_.decay}, form_.decay ? form_.decay.shape().end()[-2] : 1),
            .keys = stacked(keys, keys_),
            .values = stacked(values, values_),
            .feedbacks = has_feedback ? stacked(feedbacks, keys_) : Value(),
            .queries = queries.empty() ? Value() : stacked(queries, keys_)};
  }

  Node& after(const Values& reads) {
    ValueMap copies;
    Scan scan(clone(before_.node(), copies));
    for (size_t i = 0; const LinearForm::Read& each : form_.reads) {
      const Value read = scan.add_sequence(reads[i++]);
      const Value old = copies.at(each.result);
      const InsertionPoint start(scan.body(), scan.body().nodes.begin());
      replace_uses(scan.body(), {{old, cast(each.axes.restore(read, old.shape()), old.dtype())}});
    }
    return scan.node();
  }

  Scan before_;
  LinearForm form_;
  Shape batch_;
  Dim keys_;
  Dim values_;
  DType dtype_;
};

/// Tries the carries with the most axes, each on a copy that is left as dead code if it fails.
Values in_chunks(Scan scan, const CompileOptions& options) {
  // The body is split in two, and each half would apply such a rule to its own share.
  walk(scan.body(), [](const Node& node) {
    if (node.is(kGradient) || node.is(kCustomGradient))
      throw Unfit("its step has a gradient of its own");
  });
  Values carries(scan.body().arguments().begin(),
                 scan.body().arguments().begin() + scan.carry_count());
  std::ranges::stable_sort(carries, std::greater(), &Value::rank);
  std::string reason;
  for (const Value carry : carries) {
    if (carry.rank() < carries.front().rank()) break;
    ValueMap copies;
    const Scan copy(clone(scan.node(), copies));
    try {
      return Rewriter(copy, LinearForm::of(copy, carry.index())).record(options);
    } catch (const Unfit& unfit) {
      if (reason.empty()) reason = unfit.what();
    }
  }
  throw Unfit("{}", reason.empty() ? "it has no carry" : reason);
}

/// Whether a gradient is taken with respect to one of its results, which must then stay apart.
bool has_watched_result(const Node& node) {
  bool found = false;
  walk(*node.parent(), [&](const Node& user) {
    found |= user.is(kGradient) &&
             std::ranges::any_of(user.operands, [&](Value x) { return x.node() == &node; });
  });
  return found;
}

/// A scan with no carry, as one op over all steps for each of its own.
std::optional<Values> without_loop(Node& node) {
  if (!node.is(kScan) || node.parent()->owner || Scan(node).carry_count() > 0 || is_local(node) ||
      awaits_differentiation(*node.body) || has_watched_result(node))
    return std::nullopt;
  const Scan scan(node);
  hoist_from(scan);
  eliminate_dead_code(scan.body());
  const auto can_leave = [&](const Node& inner) { return can_run_over_all_steps(scan, inner); };
  if (!std::ranges::all_of(scan.body().nodes, can_leave)) return std::nullopt;
  ValueMap all;
  const auto stacked = [&](Value x) {
    if (!scan.body().defines(x)) return repeat_for_all_steps(scan, x);
    return x.node() ? all.at(x) : sequence_of(scan, x);
  };
  for (const Node& inner : scan.body().nodes)
    all[inner.result()] = over_all_steps(scan, inner, stacked);
  Values results;
  for (const Value emit : scan.body().yields) results.push_back(stacked(emit));
  return results;
}

/// Other scans are left to other strategies.
void chunk_where_quicker(Function& function, const CompileOptions& options) {
  bool has_tried = false;
  const bool changed = rewrite(function.body, [&](Node& node) -> std::optional<Values> {
    if (!node.is(kScan) || node.parent()->owner || node.notes.choice) return std::nullopt;
    const Scan scan(node);
    const auto suits = [&](Value x) { return suits_chunk_kernel(x, options); };
    if (scan.steps().bound() < kLeastStepsOfAKernel ||
        std::none_of(node.operands.begin(), node.operands.begin() + scan.carry_count(), suits))
      return std::nullopt;
    has_tried = true;
    try {
      return in_chunks(scan, options);
    } catch (const Unfit&) {
      return std::nullopt;
    }
  });
  if (has_tried) eliminate_dead_code(function.body);
  if (changed && rewrite(function.body, without_loop)) eliminate_dead_code(function.body);
}

const RegisteredPass kPass({
    .name = "chunk-linear-scans",
    .summary = "write a linear recurrence on a matrix as matmuls over chunks",
    .run = chunk_linear_scans,
});

}  // namespace

void chunk_linear_scans(Module& module, const CompileOptions& options) {
  if (options.scan == ScanStrategy::kAuto) {
    for (Function& function : module.functions) chunk_where_quicker(function, options);
  }
  if (options.scan.name != "chunked") return;
  bool has_chunks = false;
  std::optional<Error> refusal;
  for (Function& function : module.functions) {
    rewrite(function.body, [&](Node& node) -> std::optional<Values> {
      if (!node.is(kScan)) return std::nullopt;
      if (node.parent()->owner || Scan(node).steps().bound() < 2) {
        run_stepwise(node, node.parent()->owner ? "it lies in another scan"
                                                : "it has too few steps for chunks");
        return std::nullopt;
      }
      try {
        Values results = in_chunks(Scan(node), options);
        has_chunks = true;
        return results;
      } catch (const Unfit& unfit) {
        run_stepwise(node, unfit.what());
        refusal = cannot_run(options.scan, node, function, unfit.what());
        return std::nullopt;
      }
    });
    eliminate_dead_code(function.body);
    if (rewrite(function.body, without_loop)) eliminate_dead_code(function.body);
  }
  if (!has_chunks && refusal) throw Error(*refusal);
}

}  // namespace lmc
