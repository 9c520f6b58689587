// A loop of library matmuls and fused kernels. It takes any body, on any device.
#include "compiler/scan/strategy.h"

#include <algorithm>

#include "compiler/ops/contraction.h"
#include "compiler/ops/ops.h"
#include "compiler/scan/stepwise/make_loops_resident.h"

namespace lmc {
namespace {

double count(const Dim& dim) { return static_cast<double>(dim.bound()); }

/// What one step does.
struct Work {
  int kernels = 0;  ///< one after each matmul and each reduction
  int matmuls = 0;
  double microseconds = 0;  ///< besides launches

  Work(const ScanForm& form, const CompileOptions& options) {
    const Costs& costs = options.target.costs;
    const Scan scan = form.scan;
    for (const ScanForm::Mixing& mixing : form.mixings) {
      ++kernels;
      if (!mixing.node->is(kContract)) continue;
      ++matmuls;
      const Type& weights = mixing.node->operand(1).type();
      const double multiplies = count(Contraction::of(*mixing.node).multiplies());
      const double bytes = count(weights.elements() * byte_size(weights.dtype));
      // Only a 16-bit matmul is spread over all multiprocessors, by `split-products`.
      const bool stays_cached = is_short_float(weights.dtype) &&
                                2 * bytes <= static_cast<double>(options.target.l2_bytes);
      microseconds += std::max(stays_cached ? bytes / costs.cached_bytes : costs.moving(bytes),
                               costs.multiplying(multiplies, options.precision));
    }
    // A step reads about as much as it emits.
    for (size_t i = 0; i < scan.emit_count(); ++i) {
      microseconds += costs.moving(2 * sizeof(float) * count(scan.emit(i).type().elements()));
    }
  }
};

std::vector<Candidate> propose(const ScanForm& form, const CompileOptions& options) {
  if (!options.target.is_cuda()) return {{}};  // It has no rival there.
  const Costs& costs = options.target.costs;
  const Work work(form, options);
  const bool is_resident = may_become_resident(form, options.target);
  const double launches = is_resident ? costs.resident_step
                                      : std::max(work.kernels, 1) * costs.kernel_launch +
                                            work.matmuls * costs.matmul_launch;
  return {{costs.microseconds(Delay::kStart) +
               count(form.scan.steps()) * (launches + work.microseconds),
           is_resident ? "its weights fit in a cluster, so its steps may be one kernel" : ""}};
}

}  // namespace

extern const Strategy kStepwiseStrategy{
    .name = ScanStrategy::kStepwise.name,
    .manner = "step by step",
    .passes = {{Hook::kAfterChoice, "join-products"},
               {Hook::kAfterChoice, "recompute-residuals"},
               {Hook::kAfterLastChoice, "inline-sequences"},
               {Hook::kAfterLastChoice, "carry-operands"},
               {Hook::kAfterLastChoice, "sum-behind-scan"},
               {Hook::kBeforeFusion, "split-products"},
               {Hook::kAfterFusion, "make-loops-resident"}},
    .propose = propose,
};

}  // namespace lmc
