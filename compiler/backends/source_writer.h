#pragma once

#include <string>

#include "support/format.h"

namespace lmc {

/// Builds indented source, so that generated kernels are fit to read.
class SourceWriter {
 public:
  SourceWriter() = default;
  explicit SourceWriter(size_t depth) : depth_(depth) {}

  template <class... Args>
  void line(std::string_view pattern, const Args&... args) {
    text_.append(2 * depth_, ' ').append(strf(pattern, args...)).push_back('\n');
  }

  /// The line and an opening brace.
  template <class... Args>
  void open(std::string_view pattern, const Args&... args) {
    const std::string head = strf(pattern, args...);
    line("{}{}{{", head, head.empty() ? "" : " ");
    ++depth_;
  }

  void close(std::string_view suffix = "") {
    --depth_;
    line("}}{}", suffix);
  }

  const std::string& text() const { return text_; }

 private:
  std::string text_;
  size_t depth_ = 0;
};

}  // namespace lmc
