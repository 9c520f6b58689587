#pragma once

#include "compiler/ir/module.h"

namespace lmc {

/// Keeps the gradient of a table as the few rows that were looked up.
///
///   g = scatter_add(zeros, ids, rows);  w - rate * g,  sum(g * g)
/// becomes
///   m = rows, with those of one id summed into the first and the others zero
///   scatter_add(w, ids, -(rate * m)),  sum(m * m)
///
/// A step then touches the rows of its own tokens, in place, instead of clearing, reading and
/// updating the whole table. A scale that is not finite spoils only those rows.
///
/// The gradient stays dense unless every use keeps zeros zero, sums it whole or adds it to a table.
/// It also stays so if there are as many ids as rows, or so many that comparing each pair costs
/// more.
void sparsify_updates(Function& function);

}  // namespace lmc
