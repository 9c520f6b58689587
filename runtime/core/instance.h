#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "runtime/core/bound_views.h"
#include "runtime/core/device.h"
#include "runtime/core/plan.h"
#include "runtime/core/shape_checks.h"

namespace lmc::runtime {

/// What lmc_instance means, whatever the device. lmc/runtime.h documents the calls.
class Instance {
 public:
  /// Borrows the ranks that its collectives reach. Without any, it is alone.
  Instance(const Plan& plan, const lmc_options& options, World* ranks = nullptr);
  /// Shares the weights of `source`.
  Instance(Instance& source, const lmc_options& options);

  const Plan& plan() const { return plan_; }
  const std::string& device_name() const { return device_->name(); }

  void set_stream(void* stream) { device_->set_stream(stream); }

  void initialize(uint64_t seed);
  /// Throws Error unless some state tensor's name starts so.
  void require_state(std::string_view prefix) const;
  void reset_state(std::string_view prefix);
  void reset(const Tensor& state) { fill_later(state); }
  void load_weights(std::string_view safetensors, std::string_view origin);
  std::string save_weights();

  void write(const Tensor& tensor, const lmc_view& source);
  /// The same for elements that lie dense on the host.
  void store(const Tensor& tensor, const void* dense, lmc_dtype dtype);
  /// Gives all of the tensor's elements as `dtype`.
  void read(const Tensor& tensor, void* target, lmc_dtype dtype);
  /// A null view ends the binding.
  void bind(const Tensor& tensor, const lmc_view* view);
  void run(const Entry& entry);
  /// The mean microseconds of each of the entry's commands.
  std::vector<double> profile(const Entry& entry, int repeats);
  void wait();

 private:
  void require_unbound(const Tensor& tensor) const;
  void require_own_weights() const;
  void note_change(const Tensor& tensor);
  void fill_later(const Tensor& tensor);
  void fill(const Tensor& tensor);
  std::vector<double> first_values(const Tensor& tensor);
  void prepare_to_run();
  void poison_scratch();

  const Plan& plan_;
  const int gpu_;
  /// One for all instances that use the same weights, which its count tells.
  const std::shared_ptr<const std::monostate> weights_users_;
  World alone_;
  const std::unique_ptr<Device> device_;
  BoundViews views_;
  ShapeChecks shape_checks_;
  const bool poisons_scratch_;
  uint64_t seed_ = 1;
  /// Tensors that get their first values only when something reads them: drawing weights that are
  /// about to be loaded would waste time, and would load cuRAND.
  std::vector<const Tensor*> unfilled_;
  bool needs_refresh_ = true;
  /// Kept between calls, so that a write which converts or gathers does not allocate.
  std::vector<char> staging_;
};

}  // namespace lmc::runtime
