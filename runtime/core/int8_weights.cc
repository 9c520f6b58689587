#include "runtime/core/int8_weights.h"

#include <algorithm>
#include <cmath>

#include "runtime/core/dtype.h"
#include "support/arithmetic.h"
#include "support/bytes.h"
#include "support/error.h"

namespace lmc::runtime {
namespace {

constexpr float kLargestByte = 127;
/// As in an int8 product, which must not divide by zero.
constexpr float kLeastMagnitude = 1e-30f;
constexpr int64_t kBytesInWord = sizeof(int32_t);

/// No parameter's name has a space.
std::string magnitudes_name(const std::string& parameter) { return parameter + " magnitudes"; }

std::vector<float> floats_of(const StoredTensor& tensor) {
  std::vector<float> floats(tensor.data.size() / size_of(tensor.dtype));
  convert(tensor.data.data(), tensor.dtype, floats.data(), LMC_F32, std::ssize(floats));
  return floats;
}

/// Calls `visit(element, channel)` for each of `count` elements.
template <class Visitor>
void for_each_element(int64_t count, Channels channels, const Visitor& visit) {
  for (int64_t row = 0; row < count / channels.pitch; ++row) {
    for (int64_t column = 0; column < channels.pitch; ++column) {
      visit(row * channels.pitch + column, channels.are_rows ? row : column);
    }
  }
}

bool is_well_formed(const StoredTensor& words, const StoredTensor& magnitudes, int64_t count) {
  const std::vector<int64_t>& shape = magnitudes.shape;
  return words.dtype == LMC_I32 && std::ssize(words.data) == round_up(count, kBytesInWord) &&
         magnitudes.dtype == LMC_F32 && shape.size() == 2 && std::ranges::min(shape) == 1 &&
         count > 0 && count % std::ranges::max(shape) == 0;
}

}  // namespace

std::vector<StoredTensor> round_to_int8(const StoredTensor& weight, Channels channels,
                                        TensorStorage& storage) {
  const std::vector<float> floats = floats_of(weight);
  if (!std::ranges::all_of(floats, [](float x) { return std::isfinite(x); })) return {weight};
  const int64_t count = std::ssize(floats);
  const std::vector<int64_t> shape{channels.are_rows ? count / channels.pitch : 1,
                                   channels.are_rows ? 1 : channels.pitch};
  std::vector<float> largest(shape[0] * shape[1], kLeastMagnitude);
  for_each_element(count, channels, [&](int64_t i, int64_t channel) {
    largest[channel] = std::max(largest[channel], std::fabs(floats[i]));
  });
  std::string& bytes = storage.emplace_back(round_up(count, kBytesInWord), '\0');
  for_each_element(count, channels, [&](int64_t i, int64_t channel) {
    bytes[i] = static_cast<char>(std::lrint(floats[i] * (kLargestByte / largest[channel])));
  });
  return {{weight.name, LMC_I32, {std::ssize(bytes) / kBytesInWord}, bytes},
          {magnitudes_name(weight.name), LMC_F32, shape, storage.emplace_back(bytes_of(largest))}};
}

void widen_int8_weights(const Plan& plan, std::vector<StoredTensor>& tensors,
                        TensorStorage& storage, std::string_view origin) {
  for (const Tensor& parameter : plan.tensors) {
    if (parameter.role != LMC_PARAMETER) continue;
    const auto magnitudes =
        std::ranges::find(tensors, magnitudes_name(parameter.name), &StoredTensor::name);
    if (magnitudes == tensors.end()) continue;
    const auto words = std::ranges::find(tensors, parameter.name, &StoredTensor::name);
    if (words == tensors.end() || !is_well_formed(*words, *magnitudes, parameter.count)) {
      throw Error("{} holds '{}' in int8, but not as the model's {}", origin, parameter.name,
                  type_text(parameter.dtype, parameter.shape));
    }
    const std::vector<float> largest = floats_of(*magnitudes);
    const bool are_rows = magnitudes->shape[1] == 1;
    const int64_t pitch = are_rows ? parameter.count / std::ssize(largest) : std::ssize(largest);
    std::vector<float> floats(parameter.count);
    // The division comes first, so that 127 gives the magnitude itself, and so the same scale.
    for_each_element(parameter.count, {pitch, are_rows}, [&](int64_t i, int64_t channel) {
      floats[i] = static_cast<int8_t>(words->data[i]) / kLargestByte * largest[channel];
    });
    *words = {parameter.name, LMC_F32, parameter.shape, storage.emplace_back(bytes_of(floats))};
    tensors.erase(magnitudes);
  }
}

}  // namespace lmc::runtime
