#pragma once

#include <charconv>
#include <cmath>
#include <optional>
#include <string>

#include "support/error.h"
#include "tools/compiling/model/model.h"

namespace lmc {

/// A property that is a number from `least` on, or `usual` if the model does not have it.
template <class Number>
Number number_property(const Model& model, const std::string& key, Number usual, Number least = 0) {
  const std::optional<std::string> text = model.property(key);
  if (!text) return usual;
  const char* end = text->data() + text->size();
  Number number{};
  const auto parsed = std::from_chars(text->data(), end, number);
  if (parsed.ec != std::errc() || parsed.ptr != end || !std::isfinite(number) || number < least) {
    throw Error("the recipe in {} needs a number of at least {} for '{}', but has '{}'", model.path,
                least, key, *text);
  }
  return number;
}

}  // namespace lmc
