#include "compiler/ops/collectives.h"

#include "compiler/ir/rewrite.h"
#include "compiler/ops/checks.h"

namespace lmc {
namespace {

Types infer_all_reduce(const Node& node) {
  require_some_operands(node);
  Types types;
  for (Value operand : node.operands) {
    require_number(node, operand);
    types.push_back(operand.type());
  }
  return types;
}

Types infer_all_gather(const Node& node) {
  require_operands(node, 1);
  Type type = node.operand(0).type();
  const int64_t ranks = node.integer("ranks");
  if (type.rank() == 0 || ranks < 1) {
    reject(node, "cannot stack {} from {} ranks", describe(node.operand(0)), ranks);
  }
  type.shape[0] = type.shape[0] * ranks;
  return {type};
}

}  // namespace

const RegisteredOp kAllReduce({.name = "all_reduce",
                               .kind = OpKind::kCommand,
                               .is_internal = true,
                               .infer = infer_all_reduce});
const RegisteredOp kAllGather({.name = "all_gather",
                               .kind = OpKind::kCommand,
                               .is_internal = true,
                               .infer = infer_all_gather});

bool is_collective(const Node& node) { return node.is(kAllReduce) || node.is(kAllGather); }

Values all_reduce(const Values& values) { return create(kAllReduce, values).results(); }

Value all_gather(Value x, int64_t ranks) {
  return create(kAllGather, {x}, {{"ranks", ranks}}).result();
}

}  // namespace lmc
