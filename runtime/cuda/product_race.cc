#include "runtime/cuda/product_race.h"

#include <algorithm>
#include <limits>
#include <map>
#include <random>
#include <vector>

#include "runtime/core/dtype.h"
#include "runtime/cuda/capture.h"

namespace lmc::runtime::cuda {
namespace {

constexpr int64_t kPatternWords = 100'003;  // Prime, so that no two rows are alike.
constexpr int64_t kHashedAtOnce = 1 << 22;
// A smaller gain is not worth reading the whole result back for.
constexpr float kLeastGain = 1.03F;
constexpr int kLaps = 3;
constexpr int kCallsPerLap = 4;

int64_t bytes_of(const Matrix& matrix, int64_t batch) {
  return ((batch - 1) * matrix.batch_stride + span_of(matrix)) * size_of(matrix.dtype);
}

// As bf16, f16 or f32, these have either sign and magnitudes from 2^-7 to 2, so that sums round.
std::vector<uint16_t> make_pattern() {
  std::minstd_rand generator;
  std::vector<uint16_t> halves(2 * kPatternWords);
  for (uint16_t& half : halves) half = (generator() >> 8 & 0x83FF) | 0x3C00;
  return halves;
}

void fill(const Matrix& matrix, int64_t batch, const Site& site) {
  static const std::vector<uint16_t> pattern = make_pattern();
  const CUdeviceptr start = site.address(matrix.view);
  const int64_t bytes = bytes_of(matrix, batch);
  int64_t filled = std::min(bytes, 4 * kPatternWords);
  driver().cuMemcpyHtoDAsync(start, pattern.data(), filled, site.stream);
  for (; filled < bytes; filled *= 2) {
    driver().cuMemcpyDtoDAsync(start + filled, start, std::min(filled, bytes - filled),
                               site.stream);
  }
}

size_t hash_of(const Matrix& matrix, int64_t batch, const Site& site) {
  std::string bytes(std::min(kHashedAtOnce, bytes_of(matrix, batch)), '\0');
  size_t hash = 0;
  for (int64_t done = 0; done < bytes_of(matrix, batch); done += std::ssize(bytes)) {
    bytes.resize(std::min(std::ssize(bytes), bytes_of(matrix, batch) - done));
    driver().cuMemcpyDtoHAsync(bytes.data(), site.address(matrix.view) + done, bytes.size(),
                               site.stream);
    driver().cuStreamSynchronize(site.stream);
    hash = hash * 31 + std::hash<std::string>()(bytes);
  }
  return hash;
}

// As a graph, since the host takes longer to launch a small product than the GPU to run it.
class Timer {
 public:
  Timer(CUstream stream, const std::function<void()>& enqueue) : stream_(stream) {
    graph_ = capture(stream, [&] {
      enqueue();
      driver().cuEventRecordWithFlags(start_.get(), stream, CU_EVENT_RECORD_EXTERNAL);
      for (int call = 0; call < kCallsPerLap; ++call) enqueue();
      driver().cuEventRecordWithFlags(end_.get(), stream, CU_EVENT_RECORD_EXTERNAL);
    });
  }

  void run_lap() {
    driver().cuGraphLaunch(graph_.get(), stream_);
    driver().cuStreamSynchronize(stream_);
    float milliseconds = 0;
    driver().cuEventElapsedTime(&milliseconds, start_.get(), end_.get());
    best = std::min(best, milliseconds);
  }

  float best = std::numeric_limits<float>::infinity();

 private:
  CUstream stream_;
  Owned<CUevent> start_ = new_event(CU_EVENT_DEFAULT);
  Owned<CUevent> end_ = new_event(CU_EVENT_DEFAULT);
  Owned<CUgraphExec> graph_;
};

}  // namespace

size_t race(const Product& product, const Site& site, size_t count,
            const std::function<void(size_t)>& enqueue) {
  fill(product.a, product.batch, site);
  fill(product.b, product.batch, site);
  std::vector<Timer> timers;
  for (size_t i = 0; i < count; ++i) {
    enqueue(i);  // Loads its kernel, which a capture cannot.
    timers.emplace_back(site.stream, [&] { enqueue(i); });
  }
  for (int lap = 0; lap < kLaps; ++lap) std::ranges::for_each(timers, &Timer::run_lap);
  std::multimap<float, size_t> quicker;
  for (size_t i = 1; i < count; ++i) {
    if (timers[i].best * kLeastGain < timers[0].best) quicker.emplace(timers[i].best, i);
  }
  if (quicker.empty()) return 0;

  const auto result_of = [&](size_t algorithm) {
    enqueue(algorithm);
    return hash_of(product.c, product.batch, site);
  };
  const size_t expected = result_of(0);
  for (const auto& [time, algorithm] : quicker) {
    if (result_of(algorithm) == expected) return algorithm;
  }
  return 0;
}

}  // namespace lmc::runtime::cuda
