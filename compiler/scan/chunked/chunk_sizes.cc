#include "compiler/scan/chunked/chunk_sizes.h"

#include <algorithm>
#include <bit>

#include "compiler/backends/cuda/emit_fused.h"
#include "compiler/scan/local/gpu/layout.h"
#include "compiler/scan/strategy.h"

namespace lmc {
namespace {

constexpr int64_t kLongestChunk = 64;
// A thread has 32 elements of the state, and as many of its gradient.
constexpr int64_t kMostStateElements = int64_t{32} * cuda::kThreads;
constexpr int64_t kMostKeys = 256;
// A matmul takes about as long as its warps take to load their operands.
constexpr double kMultipliesPerCycle = 400;
constexpr double kCyclesOfAChunk = 1000;

}  // namespace

ChunkSizes::ChunkSizes(const LinearForm& form, const Target& target)
    : has_vector_decay(form.decay && varies_by_key(form.decay)),
      outers(std::ssize(form.outers)),
      feedbacks(form.feedbacks()),
      queries(feedbacks + std::ssize(form.reads)),
      keys(form.axes.whole().end()[-2].extent()),
      columns(form.axes.whole().back().extent()),
      // The work on squares grows faster than the chunk.
      length(squares() == 0 ? kLongestChunk : kLongestChunk / 2) {
  if (feedbacks > 1) throw Unfit("more than one of its outer products reads the state");
  if (keys > kMostKeys) throw Unfit("its keys have more than {} elements", kMostKeys);
  while (keys * columns > kMostStateElements && columns % (2 * kTile) == 0) columns /= 2;
  if (keys * columns > 2 * kMostStateElements) throw Unfit("its state does not fit a thread block");
  // The rest is for inputs and partial sums.
  while (4 * matrix_bytes() > 3 * target.shared_bytes_per_block) {
    if (length == kTile) throw Unfit("the matrices of a chunk do not fit in shared memory");
    length /= 2;
  }
}

int64_t ChunkSizes::levels() const {
  return has_vector_decay ? std::countr_zero<uint64_t>(length) : 1;
}

// Those that the matmuls of a gradient read, in the kernel that has more.
int64_t ChunkSizes::matrix_bytes() const {
  const auto bytes = [](int64_t rows, int64_t width) { return 2 * rows * (width + 8); };
  const int64_t vectors = queries + outers;
  const int64_t like_keys = vectors + (has_vector_decay ? 4 : 0);  // with the sums of decays
  const int64_t with_state = 2 * bytes(keys, columns) + like_keys * bytes(length, keys) +
                             2 * vectors * bytes(length, columns) +
                             2 * queries * outers * bytes(length, length);
  const int64_t at_middles = std::max(queries, outers) * (levels() - 1);
  const int64_t like_scores =
      queries * outers * levels() + 3 * feedbacks * std::countr_zero<uint64_t>(length);
  const int64_t for_squares = (like_keys + queries + at_middles) * bytes(length, keys) +
                              like_scores * bytes(length, length);
  return std::max(with_state, squares() > 0 ? for_squares : 0);
}

double ChunkSizes::microseconds(int64_t blocks, int64_t steps, const Target& target) const {
  const int64_t with_state = (queries + outers) * keys * columns;
  const int64_t within = queries * outers * length * (levels() * keys + columns);
  const int64_t to_solve = feedbacks * 16 * length * length;
  const double cycles =
      kCyclesOfAChunk +
      static_cast<double>(length * (with_state + within + to_solve)) / kMultipliesPerCycle;
  const int64_t turns = ceil_div(blocks, target.multiprocessors) * ceil_div(steps, length);
  return cycles * static_cast<double>(turns) / target.costs.cycles;
}

}  // namespace lmc
