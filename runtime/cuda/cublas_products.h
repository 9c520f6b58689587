#pragma once

#include <memory>
#include <string_view>

#include "runtime/core/plan.h"
#include "runtime/cuda/driver.h"

namespace lmc::runtime::cuda {

/// Matrix products through cuBLASLt.
class Products {
 public:
  virtual ~Products() = default;

  /// The first call for a product chooses its algorithm, and the first for a lane allocates its
  /// workspace: make those outside a capture, while the arena holds nothing of value.
  virtual void enqueue(const Product& product, const Site& site) = 0;

  /// These two allocate nothing and time nothing: they take cuBLAS's first suggestion, and a
  /// workspace of the size that it needs.
  virtual int64_t workspace_bytes(const Product& product) = 0;
  virtual void enqueue(const Product& product, const Site& site, CUdeviceptr workspace) = 0;

  virtual void forget(const Product& product) = 0;
};

std::unique_ptr<Products> load_cublas(Precision precision, std::string_view needed_by);

}  // namespace lmc::runtime::cuda
