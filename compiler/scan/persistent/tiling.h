#pragma once

#include <map>
#include <string>
#include <vector>

#include "compiler/backends/cuda/emit_fused.h"
#include "compiler/scan/persistent/teams.h"

namespace lmc::cuda {

/// Bytes that a thread moves at once: a piece of a row.
inline constexpr int64_t kPieceBytes = 16;
inline constexpr int64_t kLanes = 32;
inline constexpr int64_t kWarps = kThreads / kLanes;
/// One fragment of weights for each thread of a block.
inline constexpr int64_t kFragmentBytes = 2 * kPieceBytes * kThreads;

/// All that follows from a choice of teams.
struct Tiling : Teams {
  struct Exchange {
    Extents operand_positions;  ///< of each segment
    Extents result_positions;
    int64_t pieces = 0;  ///< in a row of the operand
    int64_t shared_pieces = 0;

    // For a product.
    bool is_on_tensor_cores = false;
    int64_t columns = 0;
    int64_t split = 1;
    int64_t crews = 1;
    int64_t tiles = 0;  ///< of a crew
    int64_t chains = 1;
    int64_t window = 1;
    int64_t fragments = 0;  ///< of weights, for each thread
    int64_t in_registers = 0;
    int64_t partial_sum_bytes = 0;
    int64_t split_sum_bytes = 0;

    bool is_on_warpgroups = false;
    int64_t portion = 0;  ///< the pieces of each row that one copy brings
    int64_t stages = 0;   ///< the portions that shared memory holds
    int64_t slab = 0;     ///< the columns of sums that lie together

    int64_t lanes = 1;  ///< for a reduction with terms: the threads that share a result

    /// Those that one block reads.
    int64_t own_pieces() const { return pieces / split; }
    int64_t chunks() const { return own_pieces() / 4; }
    int64_t portions() const { return ceil_div(own_pieces(), portion); }
    /// A gap keeps a warp's stores off one bank.
    int64_t slab_pitch() const { return slab % 16 == 0 ? slab + 8 : slab; }
    /// The columns that a warpgroup multiplies.
    int64_t lines() const { return round_up(split * columns, 8); }
  };

  int64_t rows = 1;   ///< in a group
  int64_t heads = 1;  ///< each has its own teams
  int64_t units = 1;  ///< the largest share, padded if rows are reduced
  int64_t run = 1;    ///< of neighbouring units that a thread takes
  int64_t trip = 1;   ///< the steps whose inputs are loaded together, a trip ahead
  int64_t lap = 1;
  /// Other commands use the same memory, so the kernel waits for them before it opens one.
  bool has_scratch_mailboxes = false;
  std::map<int64_t, int64_t> shares;  ///< for each width of segment
  std::vector<Exchange> exchanges;
  int64_t shared_bytes = 0;
  int64_t spare_registers = 0;
  double microseconds = 0;  ///< an estimate, for the whole scan

  int64_t teams() const { return groups * heads; }
  int64_t items() const { return ceil_div(rows * units, run * kThreads) * run; }
  /// The warps that hold some of it.
  int64_t parts_in_a_row() const { return blocks * ceil_div(units / run, kLanes); }
  /// What a thread reads of a reduction of rows.
  int64_t pieces_of_rows() const;
  int64_t row_tiles() const { return ceil_div(rows, 8); }
  /// The size of one step of a mailbox in global memory that is polled, for all teams.
  int64_t slot_bytes(const Exchange& exchange) const {
    if (exchange.is_on_warpgroups) return 0;
    return teams() * round_up(rows, 2) * exchange.pieces * kPieceBytes;
  }
};

/// "3 groups of 7 rows, each on a cluster of 14 blocks; 64% of the weights in registers"
std::string to_string(const Tiling& tiling);

/// Every tiling that fits. Throws Unfit if none does.
std::vector<Tiling> find_tilings(const Recurrence& recurrence, const CompileOptions& options);

/// For teams that `find_tilings` gave for the same scan, or for a sketch of it.
Tiling tile(const Recurrence& recurrence, const Teams& teams, const CompileOptions& options);

}  // namespace lmc::cuda
