#include "compiler/driver/pipeline.h"

#include <array>

#include "compiler/passes/pass.h"

namespace lmc {
namespace {

constexpr std::array kPipeline{
    // What is computed.
    "drop-training",
    "bind-dimensions",
    "widen-floats",
    "use-cudnn",
    "hoist-from-scan",  // A bias that is broadcast outside the loop has its gradient summed there.
    "differentiate",
    "drop-stop-gradients",
    "simplify",
    // When it is computed.
    "hoist-from-scan",
    "sink-from-scan",
    "simplify",
    "divide-batch",
    "bucket-collectives",
    "inline-single-steps",
    "sparsify-updates",
    "simplify",
    "chunk-wide-products",
    // In what precision and layout.
    "narrow-products",
    "simplify",
    "choose-scan-strategy",
    "join-products",
    "recompute-residuals",
    "pad-products",
    "simplify",
    "sum-with-padding",
    "emit-from-scan",
    "form-wavefronts",
    "choose-scan-strategy",  // Again, for the bodies as they now are.
    "inline-sequences",
    "carry-operands",
    "sum-behind-scan",
    "cache-weight-copies",
    "quantize-products",
    "summarise-logits",
    "sum-thin-products",
    "split-products",
    "split-reductions",
    "simplify",
};

}  // namespace

void run_pipeline(Module& module, const CompileOptions& options) {
  for (const char* pass : kPipeline) run_pass(pass, module, options);
}

}  // namespace lmc
