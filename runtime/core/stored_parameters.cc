#include "runtime/core/stored_parameters.h"

#include <algorithm>
#include <set>

#include "runtime/core/dtype.h"
#include "support/error.h"

namespace lmc::runtime {
namespace {

struct WeightsFile {
  const StoredTensor* find(const std::string& name) const {
    if (const StoredTensor* tensor = find_tensor(tensors, name)) return tensor;
    const auto alias = metadata.find(name);
    return alias == metadata.end() ? nullptr : find_tensor(tensors, alias->second);
  }

  Metadata metadata;
  std::vector<StoredTensor> tensors;
};

/// Of the prefixes that all names share, up to a dot, the shortest that finds the most parameters.
std::string wrapper_prefix(const WeightsFile& file, std::span<const std::string> parameters) {
  const auto found_under = [&](const std::string& prefix) {
    return std::ranges::count_if(
        parameters, [&](const std::string& name) { return file.find(prefix + name) != nullptr; });
  };
  std::string best;
  if (file.tensors.empty()) return best;
  const std::string& first = file.tensors.front().name;
  auto most = found_under(best);
  for (size_t dot = first.find('.'); dot != std::string::npos && most < std::ssize(parameters);
       dot = first.find('.', dot + 1)) {
    const std::string prefix = first.substr(0, dot + 1);
    const auto has_it = [&](const StoredTensor& tensor) { return tensor.name.starts_with(prefix); };
    if (!std::ranges::all_of(file.tensors, has_it)) break;
    if (const auto found = found_under(prefix); found > most) {
      most = found;
      best = prefix;
    }
  }
  return best;
}

/// "weight" of "decoder.weight"
std::string_view attribute_of(std::string_view name) { return name.substr(name.rfind('.') + 1); }

/// Two fresh gains, or two fresh biases, are equal without being tied.
bool is_one_number(const StoredTensor& tensor) {
  const size_t element = std::min<size_t>(size_of(tensor.dtype), tensor.data.size());
  return tensor.data.starts_with(tensor.data.substr(element));
}

/// PyTorch ties one module's attribute to the same attribute of another.
bool is_tied_copy(const StoredTensor& surplus, std::span<const StoredTensor> found,
                  std::string_view origin) {
  if (is_one_number(surplus)) return false;
  const StoredTensor* unequal = nullptr;
  for (const StoredTensor& tensor : found) {
    if (attribute_of(tensor.name) != attribute_of(surplus.name) || tensor.shape != surplus.shape) {
      continue;
    }
    if (tensor.dtype == surplus.dtype && tensor.data == surplus.data) return true;
    unequal = &tensor;
  }
  if (unequal == nullptr) return false;
  throw Error(
      "{0} holds untied weights: the model has no parameter '{1}', and it differs from '{2}'\n"
      "  to fix: give a model that has both, or save weights in which they are tied",
      origin, surplus.name, unequal->name);
}

}  // namespace

std::vector<StoredTensor> read_parameters(std::string_view bytes, std::string_view origin,
                                          std::span<const std::string> parameters) {
  WeightsFile file;
  file.tensors = read_safetensors(bytes, origin, &file.metadata);
  const std::string prefix = wrapper_prefix(file, parameters);

  std::vector<StoredTensor> found;
  std::set<const StoredTensor*> used;
  for (const std::string& name : parameters) {
    const StoredTensor* tensor = file.find(prefix + name);
    if (tensor == nullptr) continue;
    used.insert(tensor);
    found.emplace_back(*tensor).name = name;
  }
  const bool has_all = found.size() == parameters.size();
  std::vector<StoredTensor> result = found;
  for (const StoredTensor& tensor : file.tensors) {
    if (used.contains(&tensor)) continue;
    StoredTensor surplus = tensor;
    surplus.name.erase(0, prefix.size());
    if (!has_all || !is_tied_copy(surplus, found, origin)) result.push_back(std::move(surplus));
  }
  return result;
}

}  // namespace lmc::runtime
