#include "compiler/scan/persistent/scan_time.h"

#include <algorithm>
#include <array>

#include "compiler/backends/cuda/emit_fused.h"

namespace lmc::cuda {
namespace {

using Link = Teams::Link;

// Nanoseconds for each cause of delay in one block, from a least-squares fit to kernels that were
// timed on an H100. docs/speed.md has the method.
constexpr double kStart = 3090;
constexpr double kLap = 1000;
constexpr double kWeightByte = 40e-3;
// A round of exchanges, for each kind of link.
constexpr std::array<double, 3> kLevel{64.4, 304, 387};
constexpr double kItem = 158;
constexpr double kInstruction = 2.81;
constexpr double kClusterByte = 14.2e-3;
constexpr double kL2ByteOfAnyBlock = 199e-6;
constexpr double kPartialSector = 77.2;  // in a grid, putting less than whole 32 bytes
constexpr double kTurn = 2.69;
constexpr double kExtraRound = 200;  // of loads past the second: not fitted, about one trip to L2
constexpr double kTensorTile = 0.727;
constexpr double kExactTileRow = 2.14;
constexpr double kSpilledByte = 3.11e-3;
constexpr double kPartialSumByte = 3.49e-3;
constexpr double kSplit = 292;
constexpr double kSplitByte = 53e-3;
constexpr double kReductionTurn = 380;
constexpr double kGridReductionTurn = 20.4;

class Tally {
 public:
  Tally(const Recurrence& scan, const Tiling& tiling) : scan_(scan), tiling_(tiling) {
    once(kStart, 1);
    once(kLap, tiling.link == Link::kGrid ? ceil_div(scan.steps, tiling.lap) : 0);
    add_pointwise_work();
    int levels = 0;
    for (size_t i = 0; i < scan.exchanges.size(); ++i) {
      const Recurrence::Exchange& exchange = scan.exchanges[i];
      levels = std::max(levels, exchange.level);
      add_transfer(tiling.exchanges[i]);
      exchange.weights ? add_product(tiling.exchanges[i], exchange.dtype) : add_reduction(exchange);
    }
    each_step(kLevel.at(static_cast<size_t>(tiling.link)), levels);
  }

  double nanoseconds = 0;

 private:
  void once(double cost, int64_t amount) { nanoseconds += cost * static_cast<double>(amount); }
  void each_step(double cost, int64_t amount) { once(cost, amount * scan_.steps); }
  int64_t all_blocks() const { return tiling_.blocks * tiling_.groups; }

  void add_pointwise_work() {
    constexpr int64_t kInstructionsPerAccess = 3;
    int64_t instructions = kInstructionsPerAccess * std::ssize(scan_.emits);
    for (ScalarId id = 0; id < scan_.graph.size(); ++id) {
      const Scalar& scalar = scan_.graph[id];
      if (scalar.kind == Scalar::Kind::kApply) instructions += scalar.dtype == DType::kF64 ? 8 : 1;
      if (scalar.kind == Scalar::Kind::kLoad || scalar.kind == Scalar::Kind::kExternal)
        instructions += kInstructionsPerAccess;
    }
    each_step(kItem, tiling_.items());
    each_step(kInstruction, instructions * ceil_div(tiling_.rows * tiling_.units, kThreads / 2));
  }

  void add_transfer(const Tiling::Exchange& layout) {
    const int64_t bytes = 4 * layout.chunks() * tiling_.rows * kPieceBytes;
    if (tiling_.link == Link::kCluster) each_step(kClusterByte, bytes);
    if (tiling_.link == Link::kGrid) each_step(kL2ByteOfAnyBlock, bytes * all_blocks());
  }

  void add_product(const Tiling::Exchange& layout, DType dtype) {
    once(kWeightByte, layout.fragments * kFragmentBytes);
    if (tiling_.link == Link::kGrid)
      each_step(kPartialSector, tiling_.units * byte_size(dtype) % 32 != 0 ? 1 : 0);
    const int64_t turns = layout.fragments / layout.tiles;
    each_step(kTurn, turns);
    if (tiling_.link == Link::kGrid)
      each_step(kExtraRound, std::max<int64_t>(ceil_div(turns, layout.window) - 2, 0));
    const int64_t tiles = layout.fragments * kWarps * tiling_.row_tiles();
    each_step(kTensorTile, layout.is_on_tensor_cores ? tiles : 0);
    each_step(kExactTileRow,
              layout.is_on_tensor_cores ? 0 : tiles * std::min<int64_t>(tiling_.rows, 8));
    each_step(kSpilledByte, (layout.fragments - layout.in_registers) * kFragmentBytes);
    each_step(kPartialSumByte, layout.partial_sum_bytes);
    each_step(kSplit, layout.split > 1 ? 1 : 0);
    each_step(kSplitByte, layout.split_sum_bytes);
  }

  void add_reduction(const Recurrence::Exchange& exchange) {
    const int64_t turns = ceil_div(tiling_.rows, kWarps) * std::ssize(exchange.results);
    each_step(kReductionTurn, turns);
    if (tiling_.link == Link::kGrid)
      each_step(kGridReductionTurn, turns * ceil_div(tiling_.blocks, 32));
  }

  const Recurrence& scan_;
  const Tiling& tiling_;
};

}  // namespace

double persistent_microseconds(const Recurrence& scan, const Tiling& tiling, const Target& target) {
  const int64_t waves = ceil_div(tiling.groups * tiling.blocks / tiling.cluster,
                                 clusters_at_once(tiling.cluster, target));
  return static_cast<double>(waves) * Tally(scan, tiling).nanoseconds / 1e3;
}

double stepwise_microseconds(const Recurrence& scan, Precision precision) {
  constexpr double kKernel = 2;
  constexpr double kProduct = 3;
  constexpr double kBytesPerMicrosecond = 2.8e6;
  constexpr std::array kMultipliesPerMicrosecond{1.5e7, 1.5e7, 1.5e8, 3e8};  // for each precision
  double step = scan.exchanges.empty() ? kKernel : 0;
  for (const Recurrence::Exchange& exchange : scan.exchanges) {
    step += kKernel;
    if (!exchange.weights) continue;
    const auto bytes = static_cast<double>(exchange.weight_count() * byte_size(exchange.dtype));
    const auto multiplies = static_cast<double>(exchange.weight_count() * scan.rows);
    step += kProduct +
            std::max(bytes / kBytesPerMicrosecond,
                     multiplies / kMultipliesPerMicrosecond.at(static_cast<size_t>(precision)));
  }
  // A step reads about as much as it emits.
  int64_t elements = 0;
  for (const Recurrence::Output& emit : scan.emits) elements += 2 * emit.width * scan.rows;
  step += static_cast<double>(4 * elements) / kBytesPerMicrosecond;
  return kStart / 1e3 + step * static_cast<double>(scan.steps);
}

}  // namespace lmc::cuda
