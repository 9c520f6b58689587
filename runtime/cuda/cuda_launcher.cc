#include "runtime/cuda/cuda_launcher.h"

#include <algorithm>
#include <list>
#include <map>
#include <vector>

#include "runtime/core/error_context.h"
#include "runtime/cuda/capture.h"
#include "runtime/cuda/cublas_products.h"
#include "runtime/cuda/cudnn_convolutions.h"
#include "runtime/cuda/kernels.h"
#include "runtime/cuda/lanes.h"
#include "support/arithmetic.h"

namespace lmc::runtime {
namespace cuda {
namespace {

constexpr size_t kRememberedCalls = 32;

/// Around each use of the driver. While the caller captures, its stricter modes would forbid calls
/// that have nothing to do with its streams, such as loading a library's kernel.
class Scope {
 public:
  explicit Scope(const PrimaryContext& context) : current_(context) {
    driver().cuThreadExchangeStreamCaptureMode(&mode_);
  }
  Scope(const Scope&) = delete;
  Scope& operator=(const Scope&) = delete;
  ~Scope() { driver().cuThreadExchangeStreamCaptureMode.unchecked(&mode_); }

 private:
  PrimaryContext::Scope current_;
  CUstreamCaptureMode mode_ = CU_STREAM_CAPTURE_MODE_RELAXED;
};

bool is_capturing(CUstream stream) {
  CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
  driver().cuStreamIsCapturing(stream, &status);
  return status != CU_STREAM_CAPTURE_STATUS_NONE;
}

/// All that lives in the GPU's context, which must be current for every call, the destructor too.
class Queue {
 public:
  Queue(const Plan& plan, const lmc_gpu_info& gpu)
      : plan_(plan), kernels_(plan, gpu), own_lanes_(plan) {}
  Queue(const Queue&) = delete;
  Queue& operator=(const Queue&) = delete;

  ~Queue() {
    for (const auto& [stream, end] : ends_) driver().cuEventSynchronize.unchecked(end.get());
  }

  int64_t adopt(const Entry& entry) {
    std::map<uint32_t, int64_t> bytes_of_lane;
    for (const Command& outermost : entry.commands) {
      int64_t& bytes = bytes_of_lane[outermost.lane];
      for_each_command({&outermost, 1}, [&](const Command& command) {
        bytes = std::max(bytes, prepare(command, entry, outermost.lane));
      });
    }
    int64_t total = 0;
    for (const auto& [lane, bytes] : bytes_of_lane) {
      library_offsets_[&entry][lane] = entry.workspace.bytes + total;
      total += round_up(bytes, kBufferAlignment);
    }
    return total;
  }

  void forget(const Entry& entry) {
    library_offsets_.erase(&entry);
    std::erase_if(recent_, [&](const RecentCall& call) { return call.entry == &entry; });
    for_each_command(entry.commands, [&](const Command& command) {
      const auto* product = std::get_if<Product>(&command.action);
      if (product != nullptr && products_) products_->forget(*product);
    });
  }

  void launch(const Call& call) {
    auto* stream = static_cast<CUstream>(call.stream);
    if (is_capturing(stream)) {
      // A stream that joins a capture stays in it to the end, so no other caller can use it.
      return enqueue_in_lanes(call, stream,
                              joining_lanes_.try_emplace(stream, plan_).first->second);
    }
    if (CUgraphExec graph = graph_of(call)) {
      driver().cuGraphLaunch(graph, stream);
    } else {
      clear(call, stream);
      for (const Command& command : call.entry.commands) enqueue(command, call, stream);
    }
    Owned<CUevent>& end = ends_[stream];
    if (!end) end = new_event(CU_EVENT_DISABLE_TIMING);
    driver().cuEventRecord(end.get(), stream);
  }

  void wait() const {
    for (const auto& [stream, end] : ends_) driver().cuEventSynchronize(end.get());
  }

 private:
  struct RecentCall {
    const Entry* entry;
    std::vector<uintptr_t> bases;
    Owned<CUgraphExec> graph;
  };

  /// Returns the bytes of workspace that it needs.
  int64_t prepare(const Command& command, const Entry& entry, uint32_t lane) {
    const auto* product = std::get_if<Product>(&command.action);
    const auto* convolution = std::get_if<Convolution>(&command.action);
    if (product != nullptr && !products_)
      products_ = load_cublas(plan_.precision, describe(command, entry));
    if (convolution != nullptr && !convolutions_)
      convolutions_ = load_convolutions(plan_.precision, describe(command, entry));
    const auto prepare_action = [&]() -> int64_t {
      if (const auto* launch = std::get_if<Launch>(&command.action))
        kernels_.check_residency(*launch);
      if (convolution != nullptr) return convolutions_->workspace_bytes(*convolution, lane);
      return product != nullptr ? products_->workspace_bytes(*product) : 0;
    };
    return in_context(prepare_action, "{} in @{}", command.label, entry.name);
  }

  /// Null the first time, since a capture costs more than the launches that it saves in one call.
  CUgraphExec graph_of(const Call& call) {
    const auto known = std::ranges::find_if(recent_, [&](const RecentCall& other) {
      return other.entry == &call.entry && std::ranges::equal(other.bases, call.bases);
    });
    if (known == recent_.end()) {
      if (recent_.size() == kRememberedCalls) recent_.pop_back();
      recent_.push_front({&call.entry, {call.bases.begin(), call.bases.end()}});
      return nullptr;
    }
    recent_.splice(recent_.begin(), recent_, known);
    if (!known->graph && !call.entry.commands.empty()) {
      CUstream origin = own_lanes_.stream(0);
      known->graph = capture(origin, [&] { enqueue_in_lanes(call, origin, own_lanes_); });
    }
    return known->graph.get();
  }

  static void clear(const Call& call, CUstream stream) {
    for (const auto& [base, bytes] : {std::pair(kSaved, call.cleared_saved_bytes),
                                      std::pair(kWorkspace, call.entry.workspace.cleared_bytes)}) {
      if (bytes > 0) driver().cuMemsetD8Async(call.bases[base], 0, bytes, stream);
    }
  }

  void enqueue_in_lanes(const Call& call, CUstream origin, const Lanes& lanes) {
    clear(call, origin);
    lanes.spread(call.entry, origin,
                 [&](const Command& command, CUstream lane) { enqueue(command, call, lane); });
  }

  void enqueue(const Command& outermost, const Call& call, CUstream stream) {
    const CUdeviceptr workspace =
        call.bases[kWorkspace] + library_offsets_.at(&call.entry).at(outermost.lane);
    std::vector<int64_t> iterations;
    unroll(outermost, iterations, [&](const Command& command) {
      const Site site{call.bases, iterations, outermost.lane, stream};
      const auto enqueue_action = [&] {
        if (const auto* launch = std::get_if<Launch>(&command.action))
          return kernels_.enqueue(*launch, site);
        if (const auto* convolution = std::get_if<Convolution>(&command.action))
          return convolutions_->enqueue(*convolution, site, workspace);
        products_->enqueue(std::get<Product>(command.action), site, workspace);
      };
      in_context(enqueue_action, "{} in @{}", command.label, call.entry.name);
    });
  }

  const Plan& plan_;
  Kernels kernels_;
  std::unique_ptr<Products> products_;
  std::unique_ptr<Convolutions> convolutions_;
  /// Where each lane's share of a workspace starts, for the libraries.
  std::map<const Entry*, std::map<uint32_t, int64_t>> library_offsets_;
  Lanes own_lanes_;
  std::map<CUstream, Lanes> joining_lanes_;
  std::map<CUstream, Owned<CUevent>> ends_;  // of the last call on each of the caller's streams
  std::list<RecentCall> recent_;             // the latest first
};

class CudaLauncher final : public Launcher {
 public:
  CudaLauncher(const Plan& plan, const Gpu& gpu) : context_(gpu.device) {
    const Scope scope(context_);
    void* memory = nullptr;
    driver().cuMemHostAlloc(&memory, sizeof(Fault), CU_MEMHOSTALLOC_DEVICEMAP);
    Owned<void*> owner = own(memory, driver().cuMemFreeHost);
    new (memory) Fault{};
    queue_.emplace(plan, gpu.info);
    fault_ = std::move(owner);
  }

  ~CudaLauncher() override {
    try {
      const Scope scope(context_);
      queue_.reset();
      fault_.reset();
    } catch (const Error&) {
      // The driver has shut down, as it does when the process exits, and has freed everything.
    }
  }

  int64_t adopt(const Entry& entry) override {
    const Scope scope(context_);
    return queue_->adopt(entry);
  }

  void forget(const Entry& entry) override {
    const Scope scope(context_);
    queue_->forget(entry);
  }

  void launch(const Call& call) override {
    const Scope scope(context_);
    queue_->launch(call);
  }

  void wait() override {
    const Scope scope(context_);
    in_context([&] { queue_->wait(); }, "work on the GPU went wrong");
  }

  volatile Fault& fault() override { return *static_cast<Fault*>(fault_.get()); }
  // With unified addressing, the GPU knows mapped memory by the host's address.
  uintptr_t fault_address() override { return reinterpret_cast<uintptr_t>(fault_.get()); }

 private:
  const PrimaryContext context_;
  Owned<void*> fault_;
  std::optional<Queue> queue_;
};

}  // namespace
}  // namespace cuda

std::unique_ptr<Launcher> make_cuda_launcher(const Plan& plan, int ordinal) {
  return std::make_unique<cuda::CudaLauncher>(plan, cuda::find_gpu_for(plan, ordinal));
}

}  // namespace lmc::runtime
