#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "compiler/ir/type.h"
#include "compiler/target/costs.h"

namespace lmc {

/// Throws Error with the choices.
Precision parse_precision(std::string_view text);
std::string to_string(Precision precision);
/// The 16-bit type that it gives matmuls, if any.
std::optional<DType> short_type_of(Precision precision);

/// What the compiler knows about the machine that a plan is for.
struct Target {
  enum class Device { kCpu, kCuda };
  /// Larger clusters work only on some cards.
  static constexpr int kPortableCluster = 8;

  Device device = Device::kCpu;
  std::string architecture;  ///< of the code: "sm_90", "compute_90" (PTX) or "x86-64-v3"

  // The rest describes a GPU.
  int compute_capability = 0;  ///< 90 for sm_90
  int multiprocessors = 0;
  int64_t shared_bytes_per_block = 0;
  int64_t l2_bytes = 0;
  int max_cluster_blocks = 1;
  Costs costs = kH100Costs;  ///< no other GPU has been measured

  /// This machine's processor.
  static Target host_cpu();
  /// A 0 stands for what the architecture's usual card has, but a card of another size is only
  /// trusted with clusters that every card can place. A GPU that lmc does not know gets a cautious
  /// description, and PTX for the newest known one before it. Throws Error if there is none.
  static Target cuda(int compute_capability, int multiprocessors = 0, int largest_cluster = 0);
  /// "cpu", "cpu:x86-64-v3", "cuda:sm_90" or, with the multiprocessors, "cuda:sm_89:46". Plain
  /// "cuda" means the GPU that is present, which only a tool can ask.
  static Target parse(std::string_view text);

  bool is_cuda() const { return device == Device::kCuda; }
  /// A kernel is a grid of thread blocks, and not a few threads' tasks.
  bool has_thread_blocks() const { return is_cuda(); }
  /// A matmul is a library call, which costs a launch and fuses with nothing.
  bool has_library_products() const { return is_cuda(); }
  bool is_ptx() const { return architecture.starts_with("compute_"); }
  /// The instruction wgmma, which no later GPU has.
  bool has_warpgroup_products() const { return architecture == "sm_90"; }
  /// A kernel may be launched before the one ahead of it ends.
  bool has_early_launches() const { return compute_capability >= 90; }
  bool has_int8_products() const { return !is_cuda() && architecture != "x86-64"; }
  /// How many clusters of that many blocks fit on the GPU together, if it is laid out as an H100
  /// is.
  int64_t clusters_at_once(int64_t blocks) const;
  /// What a plan in that precision needs: only int8 uses VNNI.
  std::string architecture_for(Precision precision) const;
  /// bf16 on a GPU that has it, else f32.
  Precision default_precision() const;
};

/// As Target::parse takes it.
std::string to_string(const Target& target);

}  // namespace lmc
