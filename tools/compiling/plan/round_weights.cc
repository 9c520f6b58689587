#include "tools/compiling/plan/round_weights.h"

#include <algorithm>
#include <map>
#include <optional>
#include <set>

#include "runtime/core/dtype.h"
#include "runtime/core/int8_weights.h"
#include "runtime/core/weights.h"
#include "schema/envelope.h"

namespace lmc {
namespace {

using runtime::Channels;

/// Every use of each buffer of a plan for the CPU.
class Uses {
 public:
  explicit Uses(const runtime::Plan& plan) {
    for (const runtime::Entry* entry : plan.all_entries()) {
      for_each_command(entry->commands, [this](const runtime::Command& command) {
        std::visit([this](const auto& action) { add(action); }, command.action);
      });
    }
  }

  /// Nothing unless all of its uses round it, and in the same way.
  std::optional<Channels> channels_of(const runtime::Tensor& weight) const {
    const auto uses = rounded_.find(weight.buffer);
    if (uses == rounded_.end() || exact_.contains(weight.buffer)) return std::nullopt;
    const Channels channels{uses->second.front().pitch, uses->second.front().transposed};
    const auto takes_whole_channels = [&](const runtime::Matrix& b) {
      if (Channels{b.pitch, b.transposed} != channels || !b.view.loop_strides.empty()) return false;
      const int64_t first = (b.view.offset - weight.range.offset) / runtime::size_of(b.dtype);
      return channels.are_rows ? b.columns == b.pitch && first % b.pitch == 0
                               : b.rows * b.pitch == weight.count;
    };
    const bool agree = std::ranges::all_of(uses->second, takes_whole_channels);
    return agree && weight.count % channels.pitch == 0 ? std::optional(channels) : std::nullopt;
  }

 private:
  void add(const runtime::Launch& launch) {
    for (const runtime::View& view : launch.arguments) exact_.insert(view.buffer);
    for (const runtime::Launch& variant : launch.variants) add(variant);
  }

  void add(const runtime::Product& product) {
    exact_.insert(product.a.view.buffer);
    if (product.is_quantized) {
      rounded_[product.b.view.buffer].push_back(product.b);
    } else {
      exact_.insert(product.b.view.buffer);
    }
    if (product.epilogue) add(product.epilogue->launch);
  }

  void add(const runtime::Collective& collective) {
    for (const runtime::Transfer& each : collective.transfers) exact_.insert(each.source.buffer);
  }

  // A loop's commands are visited by themselves, and cuDNN needs a GPU.
  void add(const runtime::Loop&) {}
  void add(const runtime::CudnnForward&) {}
  void add(const runtime::CudnnBackward&) {}
  void add(const runtime::Convolution&) {}

  std::set<uint32_t> exact_;
  std::map<uint32_t, std::vector<runtime::Matrix>> rounded_;
};

}  // namespace

std::string with_rounded_weights(std::string plan_file) {
  const runtime::Plan plan = runtime::read_plan(std::move(plan_file), "the new plan");
  const Uses uses(plan);
  runtime::TensorStorage storage;
  std::vector<runtime::StoredTensor> stored;
  for (const runtime::StoredTensor& weight : read_weights(plan, plan.weights, plan.name, storage)) {
    const std::optional<Channels> channels = uses.channels_of(plan.tensor(weight.name));
    std::ranges::copy(channels ? round_to_int8(weight, *channels, storage) : std::vector{weight},
                      std::back_inserter(stored));
  }
  return seal({plan.flatbuffer, write_safetensors(stored), plan.vocabulary});
}

}  // namespace lmc
