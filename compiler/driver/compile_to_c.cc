#include "compiler/driver/compile_to_c.h"

#include "compiler/backends/c/target.h"
#include "compiler/driver/pipeline.h"
#include "compiler/ops/ops.h"
#include "compiler/plan/arena.h"
#include "support/error.h"

namespace lmc {
namespace {

void require_constant_parameters(const Module& module) {
  for (const Function& function : module.functions) {
    for (const Node& node : function.body.nodes) {
      if (!node.is(kStore) || module.global(node.text("global")).kind != Global::Kind::kParameter)
        continue;
      throw Error(
          "@{} changes the parameter '{}', which is a constant in C\n"
          "  to fix: choose entry points that only infer",
          function.name, node.text("global"));
    }
  }
}

}  // namespace

c::Files compile_to_c(Module module, const c::Weights& weights, const std::string& name) {
  require_constant_parameters(module);
  Program program = lower(module, {.target = c::target(), .takes_strided_views = false});
  plan_arena(program);
  return c::emit_program(program, weights, name);
}

}  // namespace lmc
