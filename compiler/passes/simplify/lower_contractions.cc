#include "compiler/passes/simplify/lower_contractions.h"

#include <algorithm>

#include "compiler/ir/rewrite.h"
#include "compiler/ops/contraction.h"
#include "compiler/ops/ops.h"
#include "compiler/passes/pass.h"

namespace lmc {
namespace {

constexpr int64_t kMostMultipliesOfTiny = 512;

bool repays_a_library(const Contraction& c) {
  const int64_t m = c.a.elements(c.rows()).bound();
  const int64_t n = c.b.elements(c.columns()).bound();
  const int64_t k = c.depth().bound();
  return c.multiplies() != 0 && std::min({m, n, k}) > 1 && m * n * k > kMostMultipliesOfTiny;
}

const RegisteredPass kPass({
    .name = "lower-contractions",
    .summary = "write each contraction as a batched matmul or as a sum",
    .run = on_each_function<lower_contractions>,
});

}  // namespace

void lower_contractions(Function& function) {
  rewrite(function.body, [](Node& node) -> std::optional<Values> {
    if (!node.is(kContract) || is_matmul(node)) return std::nullopt;
    const Contraction c = Contraction::of(node);
    return Values{repays_a_library(c) ? as_batched_matmul(c) : as_sum(c)};
  });
}

}  // namespace lmc
