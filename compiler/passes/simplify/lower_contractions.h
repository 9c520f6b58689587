#pragma once

#include "compiler/ir/module.h"
#include "compiler/ops/contraction.h"
#include "compiler/target/target.h"

namespace lmc {

/// Leaves only the contractions that libraries run: `matmul`, and [batch, m, k] x [batch, k, n].
///
///   contract x, w "bhk,hkn->bhn"   becomes   transpose(contract(transpose(x), w) "hbk,hkn->hbn")
///
/// The transposes are views, which a library reads through its strides. Axes that cannot be merged
/// where they lie are copied.
///
/// Where either side is a vector, nothing is summed or the matrices are tiny, no element is used
/// often enough to repay a library. That becomes a sum, which fuses with its neighbours.
/// On a CPU, a vector whose last axis is short goes to `matmul` after all, which merges its axes.
void lower_contractions(Function& function, const Target& target);

bool repays_a_library(const Contraction& c);

}  // namespace lmc
