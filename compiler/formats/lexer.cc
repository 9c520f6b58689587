#include "compiler/formats/lexer.h"

#include <algorithm>
#include <charconv>

#include "compiler/ir/names.h"
#include "support/error.h"

namespace lmc {

size_t Lexer::position() {
  while (true) {
    next_ = std::min(text_.find_first_not_of(" \t\r\n", next_), text_.size());
    if (!text_.substr(next_).starts_with("//")) return blamed_ = next_;
    next_ = text_.find_first_of("\r\n", next_);
  }
}

std::string_view Lexer::rest() { return text_.substr(position()); }

std::string_view Lexer::upcoming(bool (*belongs)(char)) {
  const std::string_view text = rest();
  return {text.begin(), std::ranges::find_if_not(text, belongs)};
}

bool Lexer::at_end() { return rest().empty(); }

char Lexer::peek() { return at_end() ? '\0' : text_[next_]; }

bool Lexer::accept(char punctuation) {
  if (peek() != punctuation) return false;
  ++next_;
  return true;
}

bool Lexer::accept(std::string_view keyword) {
  if (upcoming(is_plain_character) != keyword) return false;
  next_ += keyword.size();
  return true;
}

void Lexer::expect(char punctuation) {
  if (!accept(punctuation)) fail(strf("'{}'", punctuation));
}

void Lexer::fail(std::string_view expected) {
  if (at_end()) throw Error("expected {}, but the text ends", expected);
  constexpr size_t kMostShown = 40;
  const size_t length = std::clamp<size_t>(upcoming(is_plain_character).size(), 1, kMostShown);
  throw Error("expected {}, but found {}", expected, quote(rest().substr(0, length)));
}

bool Lexer::at_assignment() {
  const std::string_view word = upcoming(is_word_character);
  Lexer ahead = *this;
  ahead.next_ += word.size();
  return is_identifier(word) && ahead.peek() == '=';
}

std::string Lexer::identifier(std::string_view what) {
  const std::string_view word = upcoming(is_word_character);
  if (!is_identifier(word)) fail(what);
  next_ += word.size();
  return std::string(word);
}

std::string Lexer::name(std::string_view what) {
  if (peek() == '"') return quoted();
  const std::string_view word = upcoming(is_plain_character);
  if (word.empty()) fail(what);
  next_ += word.size();
  return std::string(word);
}

std::string Lexer::quoted() {
  expect('"');
  std::string text;
  while (next_ < text_.size() && text_[next_] != '\n') {
    const char c = text_[next_++];
    if (c == '"') return text;
    text += c == '\\' ? escaped_character() : c;
  }
  throw Error("this string has no closing quote");
}

char Lexer::escaped_character() {
  const std::string_view escape = text_.substr(next_, 3);
  if (escape.starts_with('"') || escape.starts_with('\\')) return text_[next_++];
  unsigned char byte = 0;
  const char* end = escape.data() + escape.size();
  if (escape.size() < 3 || escape[0] != 'x' ||
      std::from_chars(&escape[1], end, byte, 16).ptr != end) {
    throw Error(R"(a string knows only the escapes \", \\ and \xNN)");
  }
  next_ += escape.size();
  return static_cast<char>(byte);
}

int64_t Lexer::integer() {
  const std::string_view text = rest();
  int64_t value = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (error != std::errc()) fail("an integer of at most 64 bits");
  next_ += end - text.data();
  return value;
}

Number Lexer::number() {
  const std::string_view text = rest();
  double value = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (error != std::errc()) fail("a number within the range of f64");
  next_ += end - text.data();
  int64_t whole = 0;
  const std::from_chars_result as_whole = std::from_chars(text.data(), end, whole);
  const bool is_whole = as_whole.ec == std::errc() && as_whole.ptr == end && whole != 0;  // or -0
  return is_whole ? Number(whole) : Number(value);
}

std::optional<double> Lexer::accept_fraction() {
  Lexer ahead = *this;
  ahead.accept('-');
  const std::string_view word = ahead.upcoming(is_plain_character);
  const bool has_fraction =
      !word.empty() && is_digit(word[0]) && word.find_first_of(".eE") != std::string_view::npos;
  if (has_fraction || word == "inf" || word == "nan") return number().nearest();
  return std::nullopt;
}

std::string Lexer::location() const {
  const std::string_view before = text_.substr(0, blamed_);
  const size_t line_start = before.rfind('\n') + 1;  // npos + 1 is 0
  return strf("{}:{}", std::ranges::count(before, '\n') + 1, blamed_ - line_start + 1);
}

}  // namespace lmc
