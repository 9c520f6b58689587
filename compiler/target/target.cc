#include "compiler/target/target.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <optional>

#include "support/error.h"
#include "support/processor.h"

namespace lmc {
namespace {

constexpr std::array<std::string_view, 6> kPrecisions{"f64", "f32", "tf32", "bf16", "int8", "f16"};

struct Gpu {
  int compute_capability;
  int multiprocessors;
  int shared_kib_per_block;
  int l2_mib;
  int max_cluster_blocks = 1;
};

// Each architecture that every NVRTC 13 knows, with its usual card.
constexpr std::array<Gpu, 12> kGpus{{
    {75, 40, 64, 4},           // T4
    {80, 108, 163, 40},        // A100
    {86, 72, 99, 6},           // A10
    {87, 8, 163, 2},           // Jetson Orin Nano
    {88, 8, 99, 2},            // none is sold on its own
    {89, 58, 99, 48},          // L4
    {90, 132, 227, 50, 16},    // H100 SXM
    {100, 148, 227, 126, 16},  // B200
    {103, 148, 227, 126, 16},  // B300
    {110, 20, 227, 32, 8},     // Jetson Thor
    {120, 84, 99, 64, 8},      // RTX 5080
    {121, 48, 99, 24, 8},      // GB10
}};

// For any other GPU: no more than the least that one of those has, and few multiprocessors.
constexpr Gpu kUnknownGpu{.multiprocessors = 8, .shared_kib_per_block = 64, .l2_mib = 4};

constexpr int kMostMultiprocessors = 4096;

template <class Enum, size_t N>
Enum parse_choice(std::string_view what, std::string_view text,
                  const std::array<std::string_view, N>& choices) {
  const auto found = std::ranges::find(choices, text);
  if (found == choices.end()) {
    throw Error("unknown {} '{}': choose from {}", what, text, join(choices, ", "));
  }
  return static_cast<Enum>(found - choices.begin());
}

/// Takes a whole number above 0 from the start of the text, or gives 0.
int take_number(std::string_view& text) {
  int number = 0;
  const char* end = std::from_chars(text.data(), text.data() + text.size(), number).ptr;
  text.remove_prefix(end - text.data());
  return std::max(number, 0);
}

std::optional<Target> parse_gpu(std::string_view text) {
  const int compute_capability = take_number(text);
  if (compute_capability == 0) return std::nullopt;
  if (text.empty()) return Target::cuda(compute_capability);
  if (!text.starts_with(':')) return std::nullopt;
  text.remove_prefix(1);
  const int multiprocessors = take_number(text);
  if (multiprocessors == 0 || multiprocessors > kMostMultiprocessors || !text.empty())
    return std::nullopt;
  return Target::cuda(compute_capability, multiprocessors);
}

}  // namespace

Precision parse_precision(std::string_view text) {
  return parse_choice<Precision>("precision", text, kPrecisions);
}

std::optional<DType> short_type_of(Precision precision) {
  if (precision == Precision::kBF16) return DType::kBF16;
  return precision == Precision::kF16 ? std::optional(DType::kF16) : std::nullopt;
}

std::string to_string(Precision precision) {
  return std::string(kPrecisions.at(static_cast<size_t>(precision)));
}

Target Target::host_cpu() {
  const auto newest =
      std::find_if(kCpuArchitectures.rbegin(), kCpuArchitectures.rend(), processor_supports);
  return {.architecture = std::string(*newest)};
}

Target Target::cuda(int compute_capability, int multiprocessors, int largest_cluster) {
  const auto* newer =
      std::ranges::upper_bound(kGpus, compute_capability, {}, &Gpu::compute_capability);
  if (newer == kGpus.begin()) {
    throw Error("lmc needs a GPU of sm_{} or later, not sm_{}", newer->compute_capability,
                compute_capability);
  }
  const Gpu& nearest = *std::prev(newer);
  const bool is_known = nearest.compute_capability == compute_capability;
  const Gpu& gpu = is_known ? nearest : kUnknownGpu;
  if (multiprocessors == 0) multiprocessors = gpu.multiprocessors;
  if (largest_cluster == 0) {
    largest_cluster =
        multiprocessors == gpu.multiprocessors ? gpu.max_cluster_blocks : kPortableCluster;
  }
  return {
      .device = Device::kCuda,
      .architecture = strf("{}_{}", is_known ? "sm" : "compute", nearest.compute_capability),
      .compute_capability = compute_capability,
      .multiprocessors = multiprocessors,
      .shared_bytes_per_block = int64_t{gpu.shared_kib_per_block} * 1024,
      .l2_bytes = int64_t{gpu.l2_mib} << 20,
      .max_cluster_blocks = std::min({gpu.max_cluster_blocks, largest_cluster, multiprocessors})};
}

Target Target::parse(std::string_view text) {
  if (text == "cpu") return host_cpu();
  if (constexpr std::string_view kPrefix = "cpu:"; text.starts_with(kPrefix)) {
    text.remove_prefix(kPrefix.size());
    const auto choice = parse_choice<size_t>("architecture", text, kCpuArchitectures);
    return {.architecture = std::string(kCpuArchitectures[choice])};
  }
  if (constexpr std::string_view kPrefix = "cuda:sm_"; text.starts_with(kPrefix)) {
    if (const std::optional<Target> gpu = parse_gpu(text.substr(kPrefix.size()))) return *gpu;
  }
  throw Error(
      "unknown target '{}': choose cpu, cuda, or a named GPU such as cuda:sm_90 or, with its "
      "number of "
      "multiprocessors, cuda:sm_89:46",
      text);
}

// Multiprocessors come in sets of 16 or 18, a few of them smaller, and a cluster stays within one.
int64_t Target::clusters_at_once(int64_t blocks) const {
  constexpr int64_t kSet = 16;
  if (blocks <= 2) return multiprocessors / blocks;
  const int64_t whole_sets = std::max<int64_t>(multiprocessors / kSet - 1, 1);
  return whole_sets * (kSet / blocks) + kSet / 2 / blocks;
}

std::string Target::architecture_for(Precision precision) const {
  return precision == Precision::kInt8 ? architecture
                                       : architecture.substr(0, architecture.find('+'));
}

Precision Target::default_precision() const {
  return compute_capability >= 80 ? Precision::kBF16 : Precision::kF32;
}

std::string to_string(const Target& target) {
  if (target.is_cuda()) {
    const int usual = Target::cuda(target.compute_capability).multiprocessors;
    return strf("cuda:sm_{}{}", target.compute_capability,
                target.multiprocessors == usual ? "" : strf(":{}", target.multiprocessors));
  }
  return target.architecture == Target::host_cpu().architecture ? "cpu"
                                                                : "cpu:" + target.architecture;
}

}  // namespace lmc
