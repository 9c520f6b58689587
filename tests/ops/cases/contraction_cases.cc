#include "compiler/builder/layers.h"
#include "compiler/builder/scan.h"
#include "tests/ops/cases/case.h"

namespace lmc::testing {

// clang-format off
Group contraction_cases() {
  return {"contractions", {
    {"batched", [](Inputs& in) -> Values {
      const Value a = in.floats({3, 9, 11}), b = in.floats({3, 11, 7});
      return {matmul(a, b), einsum("bkj,bik->bij", {b, a}), einsum("bik,bjk->bji", {a, a})};
    }},
    {"stretched_batch", [](Inputs& in) -> Values {
      const Value a = in.floats({2, 1, 9, 8}), b = in.floats({3, 8, 10}), c = in.floats({9, 8});
      return {matmul(a, b), matmul(broadcast(c, {3, 9, 8}), b)};
    }},
    {"heads_within_rows", [](Inputs& in) -> Values {
      const Value q = in.floats({2, 9, 2, 8}), k = in.floats({2, 10, 2, 8});
      return {einsum("bthd,bshd->bhts", {q, k})};
    }},
    {"vectors_and_outer_products", [](Inputs& in) -> Values {
      const Value s = in.floats({3, 4, 5}), k = in.floats({3, 4}), v = in.floats({5});
      return {einsum("bkv,bk->bv", {s, k}), einsum("bk,v->bkv", {k, v}), matmul(s, v), matmul(v, v)};
    }},
    {"diagonals_and_chains", [](Inputs& in) -> Values {
      const Value a = in.floats({4, 4}), b = in.floats({4, 3}), c = in.floats({3, 2});
      return {einsum("ii", {a}), einsum("ii,ij->j", {a, b}), einsum("ij,jk,kl", {a, b, c})};
    }},
    {"nothing_to_sum", [](Inputs& in) -> Values {
      const Value a = in.floats({2, 3, 0});
      return {matmul(a, in.floats({2, 0, 4}))};
    }},
    {"symbolic_batch", [](Inputs& in) -> Values {
      const Value a = in.floats({Dim::symbol(kSymbol), 9, 8});
      return {einsum("nik,njk->nij", {a, a}), einsum("nik,nil->kl", {a, a})};
    }},
    {"scan_with_heads", [](Inputs& in) -> Values {
      const Value xs = in.floats({3, 7, 2, 9}), w = in.floats({2, 9, 9}, 0.3), r = in.floats({2, 9, 9}, 0.3);
      const auto step = [&](Value h, Value x) {
        const Value next = tanh(einsum("bhk,hkn->bhn", {x, w}) + einsum("bhk,hkn->bhn", {h, r}));
        return Step{.carries = {next}, .emits = {einsum("hkn,bhk->bhn", {w, next})}};
      };
      return scan({in.floats({7, 2, 9})}, {xs}, step).emits;
    }},
    {"scan_with_attention", [](Inputs& in) -> Values {
      const Value memory = in.floats({2, 9, 8});
      const auto step = [&](Value h, Value x) {
        const Value weights = softmax(einsum("btd,bd->bt", {memory, h + x}));
        const Value next = einsum("bt,btd->bd", {weights, memory});
        return Step{.carries = {next}, .emits = {next}};
      };
      return scan({zeros({DType::kF32, {2, 8}})}, {in.floats({8, 2, 8})}, step).emits;
    }},
    {"scan_with_a_matrix_state", [](Inputs& in) -> Values {
      const auto step = [](Value s, Value k) {
        const Value next = s * 0.5 + einsum("bk,bv->bkv", {k, tanh(k)});
        return Step{.carries = {next}, .emits = {einsum("bkv,bk->bv", {next, k})}};
      };
      return scan({zeros({DType::kF32, {2, 3, 3}})}, {in.floats({4, 2, 3})}, step).emits;
    }},
  }};
}
// clang-format on

}  // namespace lmc::testing
