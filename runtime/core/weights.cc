#include "runtime/core/weights.h"

#include "runtime/core/dtype.h"
#include "runtime/core/stored_parameters.h"
#include "support/error.h"

namespace lmc::runtime {
namespace {

constexpr size_t kMaxLinesOfAKind = 8;

bool fits(const StoredTensor& stored, const Tensor& parameter) {
  return stored.shape == parameter.shape &&
         (stored.dtype == parameter.dtype || (is_float(stored.dtype) && is_float(parameter.dtype)));
}

std::string section(std::string_view heading, std::vector<std::string> lines) {
  if (lines.empty()) return "";
  if (const size_t count = lines.size(); count > kMaxLinesOfAKind) {
    lines.resize(kMaxLinesOfAKind);
    lines.push_back(strf("and {} more", count - kMaxLinesOfAKind));
  }
  return strf("\n  {:<11}{}", heading, join(lines, "\n             "));
}

void check_weights(const Plan& plan, std::span<const StoredTensor> stored,
                   std::string_view origin) {
  std::vector<std::string> missing;
  std::vector<std::string> extra;
  std::vector<std::string> different;
  for (const Tensor& tensor : plan.tensors) {
    if (tensor.role != LMC_PARAMETER) continue;
    const std::string wanted = type_text(tensor.dtype, tensor.shape);
    if (const StoredTensor* found = find_tensor(stored, tensor.name); found == nullptr) {
      missing.push_back(strf("{} {}", tensor.name, wanted));
    } else if (!fits(*found, tensor)) {
      different.push_back(strf("{} is {} in the file and {} in the model", tensor.name,
                               type_text(found->dtype, found->shape), wanted));
    }
  }
  for (const StoredTensor& tensor : stored) {
    const Tensor* found = plan.find_tensor(tensor.name);
    if (found == nullptr || found->role != LMC_PARAMETER) {
      extra.push_back(strf("{} {}", tensor.name, type_text(tensor.dtype, tensor.shape)));
    }
  }
  const std::string flaws =
      section("missing:", missing) + section("extra:", extra) + section("different:", different);
  if (!flaws.empty()) throw Error("{} does not hold this model's weights{}", origin, flaws);
}

}  // namespace

std::vector<StoredTensor> read_weights(const Plan& plan, std::string_view bytes,
                                       std::string_view origin, TensorStorage& storage) {
  std::vector<std::string> parameters;
  for (const Tensor& tensor : plan.tensors) {
    if (tensor.role == LMC_PARAMETER) parameters.push_back(tensor.name);
  }
  std::vector<StoredTensor> stored = read_parameters(bytes, origin, parameters);
  widen_int8_weights(plan, stored, storage, origin);
  check_weights(plan, stored, origin);
  return stored;
}

}  // namespace lmc::runtime
