#include "tools/training/checkpoints/snapshot.h"

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <iterator>
#include <string_view>
#include <utility>

namespace lmc {
namespace {

std::vector<const lmc_tensor_info*> tensors_in_role(const Session& session, lmc_role role) {
  std::vector<const lmc_tensor_info*> found;
  for (size_t i = 0; i < lmc_plan_tensor_count(&session.plan()); ++i) {
    const lmc_tensor_info& tensor = *lmc_plan_tensor(&session.plan(), i);
    if (tensor.role == role) found.push_back(&session.tensor(tensor.name));
  }
  return found;
}

/// NaN and infinity are the floats whose exponent is all ones.
template <class Bits>
bool has_full_exponent(std::string_view data, Bits exponent) {
  for (size_t at = 0; at < data.size(); at += sizeof(Bits)) {
    Bits bits = 0;
    std::memcpy(&bits, data.data() + at, sizeof bits);
    if ((bits & exponent) == exponent) return true;
  }
  return false;
}

bool is_finite(const runtime::StoredTensor& tensor) {
  switch (tensor.dtype) {
    case LMC_BF16:
      return !has_full_exponent<uint16_t>(tensor.data, 0x7f80);
    case LMC_F16:
      return !has_full_exponent<uint16_t>(tensor.data, 0x7c00);
    case LMC_F32:
      return !has_full_exponent<uint32_t>(tensor.data, 0x7f800000);
    case LMC_F64:
      return !has_full_exponent<uint64_t>(tensor.data, 0x7ff0000000000000);
    default:
      return true;
  }
}

}  // namespace

std::shared_ptr<Snapshot> Snapshot::take(const Session& session, Part part,
                                         std::shared_ptr<Snapshot> spare) {
  auto snapshot = spare.use_count() == 1 ? std::move(spare) : std::make_shared<Snapshot>();
  std::vector<const lmc_tensor_info*> wanted = tensors_in_role(session, LMC_PARAMETER);
  snapshot->roles_ = session.roles();
  snapshot->weights_ = wanted.size();
  if (part == Part::kParametersAndState) {
    std::ranges::copy(tensors_in_role(session, LMC_STATE), std::back_inserter(wanted));
  }
  size_t size = 0;
  for (const lmc_tensor_info* tensor : wanted) size += tensor->bytes;
  snapshot->bytes_.resize(size);
  snapshot->tensors_.clear();
  char* next = snapshot->bytes_.data();
  for (const lmc_tensor_info* tensor : wanted) {
    session.read(tensor->name, next);
    snapshot->tensors_.push_back({.name = tensor->name,
                                  .dtype = tensor->dtype,
                                  .shape = {tensor->shape, tensor->shape + tensor->rank},
                                  .data = {next, next + tensor->bytes}});
    next += tensor->bytes;
  }
  return snapshot;
}

std::optional<std::string> Snapshot::find_non_finite() const {
  for (size_t i = 0; i < tensors_.size(); ++i) {
    const runtime::StoredTensor& tensor = tensors_[i];
    const bool matters = i < weights_ || belongs_to_optimizer(roles_.of(tensor.name));
    if (matters && !is_finite(tensor)) return tensor.name;
  }
  return std::nullopt;
}

}  // namespace lmc
