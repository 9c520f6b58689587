#pragma once

#include <memory>

#include "compiler/plan/generate.h"
#include "tools/reference/executor.h"

namespace lmc::testing {

/// Runs a module's commands for an H100 on the CPU, so that CI checks what their kernels compute.
///
/// It takes plans with no persistent kernel, and no f16. Kernels are the generated CUDA source,
/// built on emulated_cuda.inl, and matmuls and convolutions are plain loops. Fresh memory is NaN.
class EmulatedGpu : public Executor {
 public:
  /// `dimensions` are those of every call, if the options have bounds.
  EmulatedGpu(Module module, const CompileOptions& options, Bindings dimensions = {});

  void write(const std::string& tensor, const Elements& elements) override;
  void run(const std::string& entry) override;
  Elements read(const std::string& tensor) override;

  /// How many of its kernels are of that kind, such as "local".
  int64_t count_kernels(std::string_view kind) const;

 private:
  void load_kernels();
  void run(const std::vector<Command>& commands);
  void launch(const Code::Call& call);
  void multiply(const Product& product);
  void convolve(const Convolution& convolution);
  int64_t value_of(const Formula& formula) const;
  std::byte* pointer_to(const Address& address);
  const Tensor& find(const std::string& name) const;

  Module module_;
  Bindings dimensions_;
  Program program_;
  Code code_;
  std::shared_ptr<void> library_;
  std::vector<std::vector<std::byte>> buffers_;
  Extents iterations_;  // of the loops that are running
};

}  // namespace lmc::testing
