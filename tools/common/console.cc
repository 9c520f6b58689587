#include "tools/common/console.h"

#include <cerrno>
#include <cstring>
#include <iostream>
#include <string>
#include <utility>

#include "support/error.h"

namespace lmc {
namespace {

thread_local Console* innermost = nullptr;

}  // namespace

void print_result(std::string_view text) {
  const std::string lines = strf("{}{}", text, text.ends_with('\n') ? "" : "\n");
  if (innermost != nullptr) return innermost->write(Console::Stream::kResults, lines);
  std::cout << lines;
  flush_results();
}

void print_note(std::string_view line) {
  const std::string lines = strf("{}\n", line);
  if (innermost != nullptr) return innermost->write(Console::Stream::kNotes, lines);
  std::cerr << lines;
}

void flush_results() {
  if (!std::cout.flush()) throw Error("cannot write the results: {}", std::strerror(errno));
}

Redirection::Redirection(Console& console) : outer_(std::exchange(innermost, &console)) {}

Redirection::~Redirection() { innermost = outer_; }

bool Redirection::is_active() { return innermost != nullptr; }

}  // namespace lmc
