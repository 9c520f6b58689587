// What cuDNN's layers and convolutions share.
#pragma once

#include <cudnn.h>

#include <map>

#include "runtime/core/plan.h"
#include "runtime/cuda/driver.h"

namespace lmc::runtime::cuda {

template <>
std::string explain(cudnnStatus_t status);

struct Cudnn {
  SharedLibrary library;
  LMC_LIBRARY_CALL(cudnnCreate);
  LMC_LIBRARY_CALL(cudnnDestroy);
  LMC_LIBRARY_CALL(cudnnSetStream);
  LMC_LIBRARY_CALL(cudnnGetErrorString);
  LMC_LIBRARY_CALL(cudnnGetLastErrorString);
  LMC_LIBRARY_CALL(cudnnCreateTensorDescriptor);
  LMC_LIBRARY_CALL(cudnnDestroyTensorDescriptor);
  LMC_LIBRARY_CALL(cudnnSetTensorNdDescriptor);
  LMC_LIBRARY_CALL(cudnnCreateDropoutDescriptor);
  LMC_LIBRARY_CALL(cudnnDestroyDropoutDescriptor);
  LMC_LIBRARY_CALL(cudnnSetDropoutDescriptor);
  LMC_LIBRARY_CALL(cudnnCreateRNNDescriptor);
  LMC_LIBRARY_CALL(cudnnDestroyRNNDescriptor);
  LMC_LIBRARY_CALL(cudnnSetRNNDescriptor_v8);
  LMC_LIBRARY_CALL(cudnnCreateRNNDataDescriptor);
  LMC_LIBRARY_CALL(cudnnDestroyRNNDataDescriptor);
  LMC_LIBRARY_CALL(cudnnSetRNNDataDescriptor);
  LMC_LIBRARY_CALL(cudnnGetRNNWeightSpaceSize);
  LMC_LIBRARY_CALL(cudnnGetRNNTempSpaceSizes);
  LMC_LIBRARY_CALL(cudnnGetRNNWeightParams);
  LMC_LIBRARY_CALL(cudnnRNNForward);
  LMC_LIBRARY_CALL(cudnnRNNBackwardData_v8);
  LMC_LIBRARY_CALL(cudnnRNNBackwardWeights_v8);
  LMC_LIBRARY_CALL(cudnnSetTensor4dDescriptor);
  LMC_LIBRARY_CALL(cudnnCreateFilterDescriptor);
  LMC_LIBRARY_CALL(cudnnDestroyFilterDescriptor);
  LMC_LIBRARY_CALL(cudnnSetFilter4dDescriptor);
  LMC_LIBRARY_CALL(cudnnCreateConvolutionDescriptor);
  LMC_LIBRARY_CALL(cudnnDestroyConvolutionDescriptor);
  LMC_LIBRARY_CALL(cudnnSetConvolution2dDescriptor);
  LMC_LIBRARY_CALL(cudnnSetConvolutionGroupCount);
  LMC_LIBRARY_CALL(cudnnSetConvolutionMathType);
  LMC_LIBRARY_CALL(cudnnGetConvolutionForwardWorkspaceSize);
  LMC_LIBRARY_CALL(cudnnGetConvolutionBackwardDataWorkspaceSize);
  LMC_LIBRARY_CALL(cudnnGetConvolutionBackwardFilterWorkspaceSize);
  LMC_LIBRARY_CALL(cudnnConvolutionForward);
  LMC_LIBRARY_CALL(cudnnConvolutionBackwardData);
  LMC_LIBRARY_CALL(cudnnConvolutionBackwardFilter);
};

const Cudnn& cudnn(std::string_view needed_by = "a call of cuDNN");

cudnnDataType_t data_type(lmc_dtype dtype);
cudnnMathType_t math_type(lmc_dtype dtype, Precision precision);
Owned<cudnnTensorDescriptor_t> new_tensor_descriptor();

/// One for each lane, since a handle has streams and a workspace of its own.
class CudnnHandles {
 public:
  /// The first call for a lane allocates.
  cudnnHandle_t of(uint32_t lane);
  /// The same, set to the site's stream.
  cudnnHandle_t at(const Site& site);

 private:
  std::map<uint32_t, Owned<cudnnHandle_t>> handles_;
};

}  // namespace lmc::runtime::cuda
