#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "runtime/core/safetensors.h"
#include "tools/training/session/session.h"

namespace lmc {

/// A session's tensors, copied to the host in the model's own shapes.
class Snapshot {
 public:
  enum class Part { kParameters, kParametersAndState };

  /// Reuses the memory of `spare` if nothing else holds it: fresh pages cost more than the copy.
  static std::shared_ptr<Snapshot> take(const Session& session, Part part,
                                        std::shared_ptr<Snapshot> spare = nullptr);

  const std::vector<runtime::StoredTensor>& tensors() const { return tensors_; }
  std::span<const runtime::StoredTensor> parameters() const { return {tensors_.data(), weights_}; }
  /// The name of a parameter, or of an optimizer's state, that holds NaN or infinity.
  std::optional<std::string> find_non_finite() const;

 private:
  std::string bytes_;
  std::vector<runtime::StoredTensor> tensors_;  // views into `bytes_`, the parameters first
  size_t weights_ = 0;
  models::Roles roles_;
};

}  // namespace lmc
