#pragma once

#include <array>
#include <functional>
#include <map>
#include <memory>
#include <vector>

#include "runtime/core/plan.h"
#include "runtime/cuda/cublas_products.h"
#include "runtime/cuda/cudnn_convolutions.h"
#include "runtime/cuda/cudnn_layers.h"
#include "runtime/cuda/driver.h"
#include "runtime/cuda/kernels.h"
#include "runtime/cuda/lanes.h"
#include "runtime/cuda/nccl_collectives.h"

namespace lmc::runtime::cuda {

/// Owns an instance's arena and streams, captures each entry point as one graph on its first run,
/// and replays it. The GPU's context must be current for every call, the destructor too.
class Executor {
 public:
  Executor(const Plan& plan, const lmc_gpu_info& gpu, World& world);
  Executor(const Executor&) = delete;
  Executor& operator=(const Executor&) = delete;
  ~Executor();

  /// Where offsets count from, except for the weights, which are an allocation of their own.
  CUdeviceptr arena() const { return rest_.address() - plan_.weights_bytes; }
  CUdeviceptr address(Range range) const;
  void share_weights(const Executor& source) { weights_ = source.weights_; }

  /// Lane 0's, on which graphs are captured.
  CUstream own_stream() const { return lanes_.stream(0); }
  /// That or the caller's: all graphs and copies are ordered on it.
  CUstream stream() const { return stream_; }
  void set_stream(CUstream stream);

  void run(const Entry& entry);
  std::vector<double> time_commands(const Entry& entry);
  /// Throws Error if a link to another rank has failed.
  void check_links() const;
  /// Drops all that was kept for an entry that is about to be destroyed.
  void forget(const Entry& entry);

 private:
  /// The commands in one line, with an event before each and after the last.
  struct TimedGraph {
    std::vector<Owned<CUevent>> marks;
    Owned<CUgraphExec> graph;
  };

  std::array<uintptr_t, 2> bases() const { return {arena(), weights_->address()}; }
  void warm_up(const Command& command, const Entry& entry, uint32_t lane);
  void dispatch(const Command& command, const Entry& entry, const Site& site);
  void enqueue(const Command& outermost, const Entry& entry, CUstream stream);

  Owned<CUgraphExec> capture_in_lanes(const Entry& entry);
  TimedGraph capture_timed(const Entry& entry);

  const Plan& plan_;
  World& world_;
  std::shared_ptr<DeviceMemory> weights_;
  DeviceMemory rest_;  ///< of the arena
  Lanes lanes_;
  CUstream stream_ = nullptr;
  Kernels kernels_;
  std::unique_ptr<Products> products_;
  std::unique_ptr<CudnnLayers> layers_;
  std::unique_ptr<Convolutions> convolutions_;
  std::unique_ptr<Collectives> collectives_;  ///< outlives the graphs
  std::map<const Entry*, Owned<CUgraphExec>> graphs_;
  std::map<const Entry*, TimedGraph> timed_graphs_;
};

}  // namespace lmc::runtime::cuda
