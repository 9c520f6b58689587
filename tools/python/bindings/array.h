#pragma once

#include <nanobind/ndarray.h>

#include "lmc/runtime.h"
#include "tools/python/bindings/bindings.h"

namespace lmc::python {

/// Another library's array, which this keeps alive, with no copy.
class Array {
 public:
  /// Takes anything with DLPack or the buffer protocol, or a DLPack capsule. An array on a GPU is
  /// ready for work on `stream`, where 0 is CUDA's default one.
  Array(nb::handle source, uintptr_t stream);

  const lmc_view& view() const { return view_; }
  /// Whether it says, by DLPack or the buffer protocol, that it must not change.
  bool is_read_only() const { return is_read_only_; }

 private:
  nb::ndarray<nb::ro> owner_;
  lmc_view view_{};
  bool is_read_only_ = false;
};

}  // namespace lmc::python
