#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "runtime/core/safetensors.h"

namespace lmc::runtime {

/// The tensors of a weights file under the names of a model's parameters, however PyTorch saved
/// them. They are views into `bytes`.
///
/// - A wrapper's prefix on every name, such as "module._orig_mod.", is taken off.
/// - A tied tensor may be stored under another name, with the metadata {"parameter": "other"}.
/// - A tied tensor may be stored twice. Throws Error if the two differ.
///
/// Any other tensor that is no parameter stays, for the caller to report.
std::vector<StoredTensor> read_parameters(std::string_view bytes, std::string_view origin,
                                          std::span<const std::string> parameters);

}  // namespace lmc::runtime
