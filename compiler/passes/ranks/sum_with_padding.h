#pragma once

#include "compiler/ir/module.h"

namespace lmc {

/// Has the ranks sum a padded product as it lies in memory.
///
///   all_reduce(slice(a @ b))   becomes   slice(all_reduce(a @ b))
///
/// A collective needs dense memory. Sending a hundredth more saves a copy of every gradient.
///
/// Only for ranks with equal shares of the batch: whether a product is padded depends on its sizes.
void sum_with_padding(Function& function);

}  // namespace lmc
