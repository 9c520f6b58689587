#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "compiler/ir/number.h"

namespace lmc {

/// Reads the words of text IR on demand, passing over white space and `//` comments. What is not
/// as expected is an Error, and `location` then says where.
class Lexer {
 public:
  explicit Lexer(std::string_view text) : text_(text) {}

  bool at_end();
  /// The next character, or 0 at the end.
  char peek();

  /// These consume their argument if it comes next.
  bool accept(char punctuation);
  bool accept(std::string_view keyword);
  void expect(char punctuation);
  [[noreturn]] void fail(std::string_view expected);

  /// Whether an identifier and `=` come next.
  bool at_assignment();

  std::string identifier(std::string_view what);
  /// Plain, or in quotes.
  std::string name(std::string_view what);
  std::string quoted();
  int64_t integer();
  Number number();
  /// A number, if one comes next that is not an integer.
  std::optional<double> accept_fraction();

  /// Where the next word starts.
  size_t position();
  /// Makes `location` point at an earlier position, until more is read.
  void blame(size_t position) { blamed_ = position; }
  /// "line:column" of the word that was looked at last.
  std::string location() const;

 private:
  std::string_view rest();
  std::string_view upcoming(bool (*belongs)(char));
  char escaped_character();

  std::string_view text_;
  size_t next_ = 0;
  size_t blamed_ = 0;
};

}  // namespace lmc
