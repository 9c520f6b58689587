#include "runtime/cpu/product.h"

#include "runtime/core/dtype.h"
#include "runtime/cpu/batched_product.h"
#include "runtime/cpu/deep_product.h"
#include "runtime/cpu/float_product.h"
#include "runtime/cpu/int8_product.h"
#include "support/error.h"

namespace lmc::runtime {

std::unique_ptr<CpuProduct> CpuProduct::make(const Product& product, const InstructionSet& set,
                                             ThreadPool& pool) {
  if (product.batch > 1) return make_batched_product(product, set, pool);
  if (product.is_quantized) {
    if (set.int8 == nullptr) throw Error("{} has no int8 products", set.name);
    return make_int8_product(product, *set.int8, pool);
  }
  const auto make_with = [&](const auto& kernel) {
    return is_deep(product) ? make_deep_product(product, kernel, pool)
                            : make_float_product(product, kernel, pool);
  };
  if (product.a.dtype == LMC_F32) return make_with(set.floats->f32);
  if (product.a.dtype == LMC_F64) return make_with(set.floats->f64);
  throw Error("the CPU has no {} products: compile with `--precision f32`",
              name_of(product.a.dtype));
}

}  // namespace lmc::runtime
