#include "compiler/passes/simplify/simplify.h"

#include "compiler/analysis/dead_code.h"
#include "compiler/passes/pass.h"
#include "compiler/passes/simplify/eliminate_common_subexpressions.h"
#include "compiler/passes/simplify/fold_constants.h"

namespace lmc {
namespace {

const RegisteredPass kPass({
    .name = "simplify",
    .summary = "fold constants, merge equal values and erase dead code, until nothing changes",
    .run = on_each_function<simplify>,
});

}  // namespace

void simplify(Function& function) {
  for (bool changed = true; changed;) {
    changed = eliminate_dead_code(function.body);
    changed |= fold_constants(function);
    changed |= eliminate_common_subexpressions(function);
  }
}

}  // namespace lmc
