#include "tools/training/session/divided_tensors.h"

#include <algorithm>
#include <functional>
#include <numeric>
#include <vector>

#include "compiler/passes/ranks/batch_rows.h"
#include "support/error.h"
#include "tools/common/handles.h"

namespace lmc {

DividedTensors::DividedTensors(const Module& module, runtime::World& world) : world_(&world) {
  const auto note = [&](const std::string& name, const Type& type) {
    const std::optional<size_t> axis = batch_axis(type);
    if (!axis) return;
    axes_[name] = *axis;
    rows_ = module.dimensions.at(kBatch);
  };
  for (const Global& global : module.globals) note(global.name, global.type);
  for (const Function& function : module.functions) {
    for (Value input : function.body.arguments()) note(input.name(), input.type());
    for (size_t i = 0; i < function.output_names.size(); ++i) {
      note(function.output_names[i], function.body.yields[i].type());
    }
  }
}

const lmc_tensor_info& DividedTensors::whole(const lmc_tensor_info& own) const {
  const auto axis = axes_.find(own.name);
  if (axis == axes_.end()) return own;
  lmc_tensor_info info = own;
  info.bytes = own.bytes / own.shape[axis->second] * rows_;
  info.shape[axis->second] = rows_;
  return wholes_.emplace(own.name, info).first->second;
}

lmc_view DividedTensors::own_rows(std::string_view name, lmc_view view) const {
  const auto found = axes_.find(name);
  if (found == axes_.end()) return view;
  const size_t axis = found->second;
  if (view.shape[axis] != rows_) {
    throw Error("'{}' needs {} rows along axis {}, not {}", name, rows_, axis, view.shape[axis]);
  }
  const Shard& self = world_->self();
  view.data = static_cast<const char*>(view.data) + self.first_of(rows_) * view.byte_strides[axis];
  view.shape[axis] = self.share_of(rows_);
  return view;
}

void DividedTensors::read(lmc_instance* instance, const lmc_tensor_info& own, char* target) const {
  const auto found = axes_.find(own.name);
  if (found == axes_.end() || own.bytes == 0) {
    return check(lmc_read(instance, own.name, target, own.bytes));
  }
  const size_t axis = found->second;
  const int64_t outer =
      std::accumulate(own.shape, own.shape + axis, int64_t{1}, std::multiplies<>());
  const int64_t row_bytes = own.bytes / outer / own.shape[axis];
  std::string part(outer * world_->self().largest_share_of(rows_) * row_bytes, '\0');
  check(lmc_read(instance, own.name, part.data(), own.bytes));
  const std::vector<std::string> parts = world_->gather(part, "collecting a tensor");
  for (int64_t index = 0; index < outer; ++index) {
    for (Shard shard{0, std::ssize(parts)}; shard.rank < shard.ranks; ++shard.rank) {
      const int64_t bytes = shard.share_of(rows_) * row_bytes;
      target = std::copy_n(parts[shard.rank].data() + index * bytes, bytes, target);
    }
  }
}

}  // namespace lmc
