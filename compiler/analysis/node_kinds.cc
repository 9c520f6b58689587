#include "compiler/analysis/node_kinds.h"

#include <limits>

#include "compiler/ops/collectives.h"
#include "compiler/ops/cudnn_layer.h"
#include "compiler/ops/ops.h"
#include "compiler/ops/scan.h"

namespace lmc {

std::optional<Reducer> Reducer::of(const Node& node) {
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  if (node.is(kReduceSum)) return Reducer{kAdd.formula(node.result().dtype()), 0};
  if (node.is(kReduceMax)) return Reducer{std::string(kMaximum.scalar), -kInfinity};
  if (node.is(kReduceMin)) return Reducer{std::string(kMinimum.scalar), kInfinity};
  return std::nullopt;
}

bool is_view(const Node& node) {
  return node.is(kReshape) || node.is(kTranspose) || node.is(kBroadcast) || node.is(kSlice);
}

bool is_product(const Node& node) { return node.is(kMatmul) || node.is(kPartialProducts); }

bool is_opaque(const Node& node) {
  return (is_product(node) && node.operand(0).type().elements() != 0) || node.is(kScan) ||
         node.is(kScatterAdd) || node.is(kPartialSoftmax) || node.is(kCudnnLayer) ||
         node.is(kCudnnLayerGradient) || is_collective(node);
}

bool has_own_kernel(const Node& scan) {
  return scan.notes.choice && scan.notes.choice->strategy != ScanChoice::kStepwise;
}

}  // namespace lmc
