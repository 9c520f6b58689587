#include "compiler/analysis/dead_code.h"
#include "compiler/passes/pass.h"

namespace lmc {
namespace {

void run(Function& function) { eliminate_dead_code(function.body); }

const RegisteredPass kPass({
    .name = "eliminate-dead-code",
    .summary = "erase what no output or store depends on",
    .run = on_each_function<run>,
});

}  // namespace
}  // namespace lmc
