// What work costs on a GPU. Every estimate in the compiler takes its rates from here.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>

namespace lmc {

enum class Precision { kF64, kF32, kTF32, kBF16, kInt8, kF16 };

/// The causes of delay in one block of a persistent kernel. scan/persistent/scan_time.cc counts
/// them.
enum class Delay {
  kStart,
  kLap,
  kWeightByte,
  kBlockRound,  // of exchanges, for each kind of link
  kClusterRound,
  kGridRound,
  kItem,
  kInstruction,
  kClusterByte,
  kL2ByteOfAnyBlock,
  kPartialSector,  // in a grid, a store of less than a whole 32 bytes
  kTurn,
  kExtraRound,  // of loads past the second
  kTensorTile,
  kExactTileRow,
  kSpilledByte,
  kPartialSumByte,
  kSplit,
  kSplitByte,
  kReductionTurn,
  kGridReductionTurn,
  kCrewByte,         // of an operand in shared memory that another crew reads too
  kMailedReduction,  // whose row lies in several warps
  // With wgmma:
  kWarpgroupWeightByte,
  kCountedRound,  // what a grid's round takes longer if it counts arrivals, and then copies
  kCopiedByte,
  kWarpgroupPiece,  // of a column of weights, for 64 rows
  kRemoteSumByte,
  kAccessedRow,  // of a tensor that the step loads or stores
  kCount,
};

/// A number for each Delay.
using Delays = std::array<double, static_cast<size_t>(Delay::kCount)>;

/// Times are in microseconds, and rates for each microsecond.
struct Costs {
  double kernel_launch;
  double matmul_launch;
  double handover;       ///< from the end of one persistent kernel to the start of the next
  double resident_step;  ///< what a stepwise loop pays in place of launches, if it is one kernel
  double library_call;   ///< cuDNN and NCCL do not say what they will take, and it is seldom little
  double idle_use;       ///< the share of a scan's idle multiprocessors that other kernels use
  double bytes;
  double cached_bytes;  ///< from the L2 cache, if all multiprocessors read
  double cycles;
  std::array<double, 4> multiplies;  ///< in f64, f32, tf32 and 16 bits
  Delays nanoseconds;                ///< tools/bench/fit_costs.py fits these

  double moving(double count) const { return count / bytes; }
  double multiplying(double count, Precision precision) const {
    return count / multiplies.at(static_cast<size_t>(std::min(precision, Precision::kBF16)));
  }
  double microseconds(Delay delay) const {
    return nanoseconds.at(static_cast<size_t>(delay)) / 1e3;
  }
};

inline constexpr Costs kH100Costs{
    .kernel_launch = 2,
    .matmul_launch = 3,
    .handover = 5,
    .resident_step = 2.5,
    .library_call = 100,
    .idle_use = 0.15,
    .bytes = 2.8e6,
    .cached_bytes = 5.6e6,
    .cycles = 1750,
    .multiplies = {1.5e7, 1.5e7, 1.5e8, 3e8},
    .nanoseconds = {3090, 1000,    24.2e-3, 78.2,  264,  390,     76.6,    1.28,    28.5e-3, 164e-6,
                    75.2, 2.21,    24,      1.26,  2.14, 3.51e-3, 9.47e-3, 243,     50.4e-3, 168,
                    51.8, 5.87e-3, 76.8,    0.124, 460,  5.19e-3, 0.149,   50.6e-3, 0.6},
};

}  // namespace lmc
