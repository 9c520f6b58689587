#include "runtime/cuda/cuda_device.h"

#include <array>
#include <cstring>
#include <optional>

#include "runtime/core/error_context.h"
#include "runtime/cuda/caller_memory.h"
#include "runtime/cuda/curand_draw.h"
#include "runtime/cuda/driver.h"
#include "runtime/cuda/executor.h"
#include "runtime/ranks/world.h"

namespace lmc::runtime {
namespace {

using cuda::driver;

/// Around each use of the driver, which can block behind a collective that another rank never
/// joins.
class Scope {
 public:
  Scope(const cuda::PrimaryContext& context, World& world)
      : current_(context), wait_(world.watch("work on the GPU")) {}

 private:
  cuda::PrimaryContext::Scope current_;
  Watchdog::Wait wait_;
};

/// Up to this size, the driver takes its own copy of pageable memory and waits for nothing.
constexpr int64_t kSmallWriteBytes = 64 << 10;

class CudaDevice final : public Device {
 public:
  CudaDevice(const Plan& plan, const cuda::Gpu& gpu, int ordinal, World& world)
      : name_(gpu.info.name), ordinal_(ordinal), world_(world), context_(gpu.device) {
    const Scope scope(context_, world_);
    executor_.emplace(plan, gpu.info, world);
  }

  ~CudaDevice() override {
    try {
      const Scope scope(context_, world_);
      executor_.reset();
    } catch (const Error&) {
      // The driver has shut down, as it does when the process exits, and has freed everything.
    }
  }

  const std::string& name() const override { return name_; }

  void share_weights(Device& source) override {
    const Scope scope(context_, world_);
    executor_->share_weights(*dynamic_cast<CudaDevice&>(source).executor_);
  }

  void set_stream(void* stream) override {
    const Scope scope(context_, world_);
    executor_->set_stream(stream == LMC_OWN_STREAM ? executor_->own_stream()
                                                   : static_cast<CUstream>(stream));
  }

  void write(Range target, const void* source) override {
    const Scope scope(context_, world_);
    // The caller's memory may be page-locked, and the driver would then read it only later.
    const bool is_small = target.bytes <= kSmallWriteBytes;
    if (is_small) source = std::memcpy(pageable_.data(), source, target.bytes);
    driver().cuMemcpyHtoDAsync(address(target), source, target.bytes, stream());
    if (!is_small) synchronize();
  }

  void read(Range source, void* target) override {
    fetch(reinterpret_cast<const void*>(address(source)), source.bytes, target);
  }

  void set_bytes(Range target, uint8_t value) override {
    const Scope scope(context_, world_);
    if (target.bytes > 0) driver().cuMemsetD8Async(address(target), value, target.bytes, stream());
  }

  void fetch(const void* source, int64_t bytes, void* target) override {
    const Scope scope(context_, world_);
    // Waiting first tells a failure of earlier work from one of this copy.
    synchronize();
    driver().cuMemcpyDtoHAsync(target, reinterpret_cast<CUdeviceptr>(source), bytes, stream());
    driver().cuStreamSynchronize(stream());
  }

  void draw(Fill distribution, uint64_t key, std::span<double> numbers) override {
    const Scope scope(context_, world_);
    cuda::draw_with_curand(distribution, key, numbers, stream());
  }

  std::optional<int64_t> locate(const lmc_view& view) override {
    const Scope scope(context_, world_);
    const std::optional<CUdeviceptr> start = cuda::address_on_gpu(view, ordinal_);
    if (!start) return std::nullopt;
    return static_cast<int64_t>(*start - executor_->arena());
  }

  void adopt(const Entry&) override {}

  void forget(const Entry& entry) override {
    const Scope scope(context_, world_);
    executor_->forget(entry);
  }

  void run(const Entry& entry) override {
    const Scope scope(context_, world_);
    executor_->run(entry);
  }

  std::vector<double> time_commands(const Entry& entry) override {
    const Scope scope(context_, world_);
    return executor_->time_commands(entry);
  }

  void wait() override {
    const Scope scope(context_, world_);
    synchronize();
  }

 private:
  CUdeviceptr address(Range range) const { return executor_->address(range); }
  CUstream stream() const { return executor_->stream(); }

  void synchronize() const {
    in_context([&] { driver().cuStreamSynchronize(stream()); }, "work on the GPU went wrong");
    executor_->check_links();
  }

  const std::string name_;
  const int ordinal_;
  World& world_;
  const cuda::PrimaryContext context_;
  std::optional<cuda::Executor> executor_;
  std::array<std::byte, kSmallWriteBytes> pageable_;
};

}  // namespace

std::unique_ptr<Device> make_cuda_device(const Plan& plan, int ordinal, World& world) {
  return std::make_unique<CudaDevice>(plan, cuda::find_gpu_for(plan, ordinal), ordinal, world);
}

lmc_gpu_info query_cuda_gpu(int ordinal) { return cuda::find_gpu(ordinal, "finding a GPU").info; }

int largest_cuda_cluster(int ordinal) {
  return cuda::largest_cluster(cuda::find_gpu(ordinal, "finding a GPU"));
}

}  // namespace lmc::runtime
