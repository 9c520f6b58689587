// How a weights file holds an f32 parameter in a quarter of its size. schema/README.md has the
// form.
#pragma once

#include <deque>
#include <string>
#include <string_view>
#include <vector>

#include "runtime/core/plan.h"
#include "runtime/core/safetensors.h"

namespace lmc::runtime {

/// Which elements share a scale, if the tensor is taken as a matrix with rows of `pitch`.
struct Channels {
  int64_t pitch;
  bool are_rows;  ///< or else columns

  bool operator==(const Channels&) const = default;
};

/// What new tensors are views into.
using TensorStorage = std::deque<std::string>;

/// The tensors that stand for `weight`: itself if it is not finite. An int8 product rounds the
/// weight, and what `widen_int8_weights` makes of these, to the same bytes and scales.
std::vector<StoredTensor> round_to_int8(const StoredTensor& weight, Channels channels,
                                        TensorStorage& storage);

/// Turns each parameter in that form into f32. Throws Error, naming `origin`, if one is malformed.
void widen_int8_weights(const Plan& plan, std::vector<StoredTensor>& tensors,
                        TensorStorage& storage, std::string_view origin);

}  // namespace lmc::runtime
