#include "runtime/cuda/cudnn_library.h"

#include <array>

#include "runtime/core/dtype.h"

namespace lmc::runtime::cuda {

template <>
std::string explain(cudnnStatus_t status) {
  std::array<char, 512> detail{};
  cudnn().cudnnGetLastErrorString.unchecked(detail.data(), detail.size() - 1);
  const char* name = cudnn().cudnnGetErrorString.unchecked(status);
  return detail[0] == '\0' ? name : strf("{} ({})", name, std::string_view(detail.data()));
}

const Cudnn& cudnn(std::string_view needed_by) {
  static const auto* const table =
      new Cudnn{SharedLibrary(request_for(NvidiaLibrary::kCudnn, needed_by))};
  return *table;
}

cudnnDataType_t data_type(lmc_dtype dtype) {
  if (dtype == LMC_BF16) return CUDNN_DATA_BFLOAT16;
  if (dtype == LMC_F16) return CUDNN_DATA_HALF;
  return dtype == LMC_F64 ? CUDNN_DATA_DOUBLE : CUDNN_DATA_FLOAT;
}

/// The default lets cuDNN round f32 to tf32.
cudnnMathType_t math_type(lmc_dtype dtype, Precision precision) {
  if (is_short_float(dtype)) return CUDNN_TENSOR_OP_MATH;
  return dtype == LMC_F32 && precision != Precision::kTF32 ? CUDNN_FMA_MATH : CUDNN_DEFAULT_MATH;
}

Owned<cudnnTensorDescriptor_t> new_tensor_descriptor() {
  return create(cudnn().cudnnCreateTensorDescriptor, cudnn().cudnnDestroyTensorDescriptor);
}

cudnnHandle_t CudnnHandles::of(uint32_t lane) {
  Owned<cudnnHandle_t>& handle = handles_[lane];
  if (!handle) handle = create(cudnn().cudnnCreate, cudnn().cudnnDestroy);
  return handle.get();
}

cudnnHandle_t CudnnHandles::at(const Site& site) {
  cudnn().cudnnSetStream(of(site.lane), site.stream);
  return of(site.lane);
}

}  // namespace lmc::runtime::cuda
