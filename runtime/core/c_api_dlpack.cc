// The C API of DLPack, the form in which array libraries hand each other tensors.

#include <dlpack/dlpack.h>

#include <algorithm>
#include <array>

#include "runtime/core/c_api.h"
#include "runtime/core/dtype.h"
#include "runtime/core/error_context.h"

using lmc::Error;

namespace {

/// DLManagedTensorVersioned, which headers before DLPack 1.0 lack.
struct VersionedTensor {
  static constexpr uint64_t kReadOnly = 1;

  uint32_t major;
  uint32_t minor;
  void* context;
  void (*deleter)(VersionedTensor*);
  uint64_t flags;
  DLTensor tensor;
};

lmc_dtype dtype_of(DLDataType type) {
  constexpr int kBoolCode = 6;  // Older headers lack kDLBool.
  struct Known {
    int code;
    int bits;
    lmc_dtype dtype;
  };
  constexpr std::array<Known, 7> kKnown{{{kBoolCode, 8, LMC_BOOL},
                                         {kDLInt, 32, LMC_I32},
                                         {kDLInt, 64, LMC_I64},
                                         {kDLBfloat, 16, LMC_BF16},
                                         {kDLFloat, 16, LMC_F16},
                                         {kDLFloat, 32, LMC_F32},
                                         {kDLFloat, 64, LMC_F64}}};
  for (const auto& [code, bits, dtype] : kKnown) {
    if (type.code == code && type.bits == bits && type.lanes == 1) return dtype;
  }
  throw Error("the DLPack type with code {}, {} bits and {} is none of lmc's", int{type.code},
              int{type.bits}, lmc::counted(type.lanes, "lane"));
}

lmc_memory memory_of(DLDevice device) {
  switch (device.device_type) {
    case kDLCPU:
    case kDLCUDAHost:
      return LMC_HOST;
    case kDLCUDA:
    case kDLCUDAManaged:
      return LMC_DEVICE;
    default:
      throw Error("the DLPack device of type {} is neither the CPU nor a CUDA GPU",
                  static_cast<int>(device.device_type));
  }
}

lmc_view view_of(const DLTensor& tensor) {
  if (tensor.ndim < 0 || tensor.ndim > LMC_MAX_RANK) {
    throw Error("the DLPack tensor's rank is {}, outside 0 to {}", tensor.ndim, LMC_MAX_RANK);
  }
  if (tensor.ndim > 0 && tensor.shape == nullptr) throw Error("the DLPack tensor's shape is null");
  lmc_view view{.data = static_cast<const char*>(tensor.data) + tensor.byte_offset,
                .memory = memory_of(tensor.device),
                .dtype = dtype_of(tensor.dtype),
                .rank = tensor.ndim};
  int64_t dense = 1;
  for (int axis = view.rank; axis-- > 0;) {
    view.shape[axis] = tensor.shape[axis];
    const int64_t stride = tensor.strides != nullptr ? tensor.strides[axis] : dense;
    if (__builtin_mul_overflow(stride, lmc::runtime::size_of(view.dtype),
                               &view.byte_strides[axis]) ||
        __builtin_mul_overflow(dense, view.shape[axis], &dense)) {
      throw Error("the DLPack tensor's size overflows");
    }
  }
  return view;
}

void bind(lmc_instance& instance, const lmc::runtime::Tensor& tensor,
          const VersionedTensor& array) {
  if (array.major != 1) throw Error("the array is of DLPack {}, and lmc reads 1", array.major);
  const lmc::runtime::Plan& plan = instance.plan();
  const auto writes_it = [&](const lmc::runtime::Entry& entry) {
    return std::ranges::count(entry.outputs, &tensor - plan.tensors.data()) > 0;
  };
  if ((array.flags & VersionedTensor::kReadOnly) != 0 &&
      std::ranges::any_of(plan.entries, writes_it)) {
    throw Error("it is written, and the array is read-only");
  }
  const lmc_view view = view_of(array.tensor);
  instance.bind(tensor, &view);
}

}  // namespace

lmc_status* lmc_view_from_dlpack(const void* dl_tensor, lmc_view* view) {
  using lmc::runtime::given;
  return lmc::runtime::guarded([&] {
    lmc_view& result = *given(view, "view");
    result = view_of(*static_cast<const DLTensor*>(given(dl_tensor, "dl_tensor")));
  });
}

lmc_status* lmc_bind_dlpack(lmc_instance* instance, const char* tensor,
                            const void* managed_tensor) {
  using lmc::runtime::given;
  return lmc::runtime::guarded([&] {
    const auto& target = given(instance, "instance")->plan().tensor(given(tensor, "tensor"));
    const auto* array =
        static_cast<const VersionedTensor*>(given(managed_tensor, "managed_tensor"));
    lmc::runtime::in_context([&] { bind(*instance, target, *array); }, "cannot bind {}", tensor);
  });
}
