// The only two ways in which a model's names reach C source.
#pragma once

#include <set>
#include <string>
#include <string_view>

namespace lmc::c {

/// In quotes, and safe both as a string literal and within a comment. A very long text is cut.
std::string string_literal(std::string_view text);

/// Makes identifiers that differ from each other.
class Identifiers {
 public:
  /// The prefix, and then the name's letters and digits, with an underscore before each run of
  /// them. The prefix keeps it from being a keyword or a macro.
  std::string make(std::string_view prefix, std::string_view name);

 private:
  std::set<std::string> taken_;
};

}  // namespace lmc::c
