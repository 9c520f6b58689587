#include "runtime/cuda/cudnn_convolutions.h"

#include <map>

#include "runtime/cuda/cudnn_library.h"

namespace lmc::runtime::cuda {
namespace {

// Each is a matmul over windows that are never stored, and none adds with atomics.
constexpr auto kForOutput = CUDNN_CONVOLUTION_FWD_ALGO_IMPLICIT_PRECOMP_GEMM;
constexpr auto kForInput = CUDNN_CONVOLUTION_BWD_DATA_ALGO_1;
constexpr auto kForWeight = CUDNN_CONVOLUTION_BWD_FILTER_ALGO_1;

Owned<cudnnTensorDescriptor_t> describe_images(const ConvolutionForm::Shape& shape,
                                               lmc_dtype dtype) {
  auto images = new_tensor_descriptor();
  const auto [batch, height, width, channels] = shape;
  cudnn().cudnnSetTensor4dDescriptor(images.get(), CUDNN_TENSOR_NHWC, data_type(dtype), batch,
                                     channels, height, width);
  return images;
}

class Described {
 public:
  Described(const ConvolutionForm& form, Precision precision, cudnnHandle_t handle)
      : input_(describe_images(form.input, form.dtype)),
        output_(describe_images(form.output, form.dtype)),
        weight_(create(cudnn().cudnnCreateFilterDescriptor, cudnn().cudnnDestroyFilterDescriptor)),
        windows_(create(cudnn().cudnnCreateConvolutionDescriptor,
                        cudnn().cudnnDestroyConvolutionDescriptor)) {
    const auto [outputs, height, width, inputs] = form.weight;
    cudnn().cudnnSetFilter4dDescriptor(weight_.get(), data_type(form.dtype), CUDNN_TENSOR_NHWC,
                                       outputs, inputs, height, width);
    cudnn().cudnnSetConvolution2dDescriptor(
        windows_.get(), form.padding[0], form.padding[1], form.strides[0], form.strides[1],
        form.dilations[0], form.dilations[1], CUDNN_CROSS_CORRELATION, CUDNN_DATA_FLOAT);
    cudnn().cudnnSetConvolutionGroupCount(windows_.get(), form.input.back() / inputs);
    cudnn().cudnnSetConvolutionMathType(windows_.get(), math_type(form.dtype, precision));
    switch (form.gives) {
      case ConvolutionPart::kOutput:
        cudnn().cudnnGetConvolutionForwardWorkspaceSize(handle, input_.get(), weight_.get(),
                                                        windows_.get(), output_.get(), kForOutput,
                                                        &bytes_);
        break;
      case ConvolutionPart::kInput:
        cudnn().cudnnGetConvolutionBackwardDataWorkspaceSize(
            handle, weight_.get(), output_.get(), windows_.get(), input_.get(), kForInput, &bytes_);
        break;
      case ConvolutionPart::kWeight:
        cudnn().cudnnGetConvolutionBackwardFilterWorkspaceSize(handle, input_.get(), output_.get(),
                                                               windows_.get(), weight_.get(),
                                                               kForWeight, &bytes_);
    }
  }

  size_t workspace_bytes() const { return bytes_; }

  void enqueue(cudnnHandle_t handle, const Convolution& call, const Site& site,
               void* workspace) const {
    constexpr float kOne = 1;
    constexpr float kZero = 0;
    void* input = site.pointer(call.input);
    void* weight = site.pointer(call.weight);
    void* output = site.pointer(call.output);
    switch (call.form.gives) {
      case ConvolutionPart::kOutput:
        return cudnn().cudnnConvolutionForward(handle, &kOne, input_.get(), input, weight_.get(),
                                               weight, windows_.get(), kForOutput, workspace,
                                               bytes_, &kZero, output_.get(), output);
      case ConvolutionPart::kInput:
        return cudnn().cudnnConvolutionBackwardData(
            handle, &kOne, weight_.get(), weight, output_.get(), output, windows_.get(), kForInput,
            workspace, bytes_, &kZero, input_.get(), input);
      case ConvolutionPart::kWeight:
        return cudnn().cudnnConvolutionBackwardFilter(
            handle, &kOne, input_.get(), input, output_.get(), output, windows_.get(), kForWeight,
            workspace, bytes_, &kZero, weight_.get(), weight);
    }
  }

 private:
  Owned<cudnnTensorDescriptor_t> input_;
  Owned<cudnnTensorDescriptor_t> output_;
  Owned<cudnnFilterDescriptor_t> weight_;
  Owned<cudnnConvolutionDescriptor_t> windows_;
  size_t bytes_ = 0;
};

class LoadedConvolutions final : public Convolutions {
 public:
  explicit LoadedConvolutions(Precision precision) : precision_(precision) {}

  void enqueue(const Convolution& convolution, const Site& site) override {
    const auto [workspace, is_new] =
        workspaces_.try_emplace({convolution.form, site.lane},
                                workspace_bytes(convolution, site.lane), "cuDNN's workspace");
    enqueue(convolution, site, workspace->second.address());
  }

  int64_t workspace_bytes(const Convolution& convolution, uint32_t lane) override {
    return static_cast<int64_t>(described(convolution.form, handles_.of(lane)).workspace_bytes());
  }

  void enqueue(const Convolution& convolution, const Site& site, CUdeviceptr workspace) override {
    cudnnHandle_t handle = handles_.at(site);
    described(convolution.form, handle)
        .enqueue(handle, convolution, site, reinterpret_cast<void*>(workspace));
  }

 private:
  const Described& described(const ConvolutionForm& form, cudnnHandle_t handle) {
    return forms_.try_emplace(form, form, precision_, handle).first->second;
  }

  Precision precision_;
  CudnnHandles handles_;
  std::map<ConvolutionForm, Described> forms_;
  std::map<std::pair<ConvolutionForm, uint32_t>, DeviceMemory> workspaces_;  // by lane too
};

}  // namespace

std::unique_ptr<Convolutions> load_convolutions(Precision precision, std::string_view needed_by) {
  cudnn(needed_by);
  return std::make_unique<LoadedConvolutions>(precision);
}

}  // namespace lmc::runtime::cuda
