#pragma once

#include <memory>

#include "runtime/cpu/product.h"

namespace lmc::runtime {

/// As CpuProduct::make, for a product whose batch is more than 1.
std::unique_ptr<CpuProduct> make_batched_product(const Product& product, const InstructionSet& set,
                                                 ThreadPool& pool);

}  // namespace lmc::runtime
