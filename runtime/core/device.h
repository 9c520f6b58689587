#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "runtime/core/plan.h"
#include "runtime/ranks/world.h"

namespace lmc::runtime {

/// One plan's arena, which starts as zeros, and the means to run the plan's commands on it.
/// Calls take effect in order, though only `read` and `wait` need have finished when they return.
/// The host memory given to a call is free on return.
class Device {
 public:
  Device() = default;
  Device(const Device&) = delete;
  Device& operator=(const Device&) = delete;
  virtual ~Device() = default;

  virtual const std::string& name() const = 0;

  /// Gives up its own weights for those of another device of the same plan, before its first run.
  virtual void share_weights(Device& source) = 0;
  /// As lmc_set_stream.
  virtual void set_stream(void* stream) = 0;

  virtual void write(Range target, const void* source) = 0;
  virtual void read(Range source, void* target) = 0;
  virtual void set_bytes(Range target, uint8_t value) = 0;
  /// Copies device memory that the caller owns to the host.
  virtual void fetch(const void* source, int64_t bytes, void* target) = 0;

  /// Numbers that are uniform between 0 and 1, or standard normal, and depend on `key` alone.
  virtual void draw(Fill distribution, uint64_t key, std::span<double> numbers) = 0;

  /// Where a caller's view starts, counted from the arena, so that commands can use it like any
  /// buffer. Nothing for host memory that the device cannot reach. Throws Error for a bad view.
  virtual std::optional<int64_t> locate(const lmc_view& view) = 0;
  /// An entry that is not the plan's can run between these two calls.
  virtual void adopt(const Entry& entry) = 0;
  virtual void forget(const Entry& entry) = 0;

  virtual void run(const Entry& entry) = 0;
  /// Runs the commands one after another, and gives the microseconds that each took.
  virtual std::vector<double> time_commands(const Entry& entry) = 0;
  virtual void wait() = 0;
};

/// The device that the plan was compiled for, and never another. It borrows the plan,
/// and the ranks that its collectives reach.
std::unique_ptr<Device> make_device(const Plan& plan, const lmc_options& options, World& world);

/// Throws Error with the reason if that GPU cannot be used.
lmc_gpu_info query_gpu(int ordinal);
int largest_cluster(int ordinal);

}  // namespace lmc::runtime
