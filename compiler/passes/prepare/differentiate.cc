#include "compiler/autodiff/differentiate.h"

#include "compiler/passes/pass.h"

namespace lmc {
namespace {

const RegisteredPass kPass({
    .name = "differentiate",
    .summary = "expand gradient ops by reverse-mode differentiation",
    .run = on_each_function<differentiate>,
});

}  // namespace
}  // namespace lmc
