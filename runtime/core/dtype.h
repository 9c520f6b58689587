#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>

#include "lmc/runtime.h"

namespace lmc::runtime {

/// False for a number that a C caller passed in place of an enumerator.
bool is_known(lmc_dtype dtype);
bool is_float(lmc_dtype dtype);
/// Narrower than f32.
bool is_short_float(lmc_dtype dtype);
int64_t size_of(lmc_dtype dtype);
/// "f32"
std::string_view name_of(lmc_dtype dtype);
/// "f32[20,650]"
std::string type_text(lmc_dtype dtype, std::span<const int64_t> shape);

/// Converts `count` elements that lie `source_stride` bytes apart into dense ones. Neither side
/// need be aligned. Floats round to nearest even. Throws Error if a value fits no integer `to`.
void convert(const void* source, lmc_dtype from, int64_t source_stride, void* target, lmc_dtype to,
             int64_t count);

/// The same for a dense source.
inline void convert(const void* source, lmc_dtype from, void* target, lmc_dtype to, int64_t count) {
  convert(source, from, size_of(from), target, to, count);
}

}  // namespace lmc::runtime
