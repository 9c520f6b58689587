// Where the libraries' results and notes go: to the standard streams, unless a caller takes them.
#pragma once

#include <string_view>

namespace lmc {

/// Results, on standard output. Adds a line end unless there is one.
void print_result(std::string_view text);
/// A line of progress or advice, on standard error.
void print_note(std::string_view line);
/// Throws Error if standard output could not be written.
void flush_results();

class Console {
 public:
  enum class Stream { kResults, kNotes };

  virtual ~Console() = default;
  /// Whole lines, with their ends.
  virtual void write(Stream stream, std::string_view lines) = 0;
};

/// While it lives, what this thread prints goes to the console.
class Redirection {
 public:
  explicit Redirection(Console& console);
  ~Redirection();
  Redirection(const Redirection&) = delete;
  Redirection& operator=(const Redirection&) = delete;

  static bool is_active();

 private:
  Console* outer_;
};

}  // namespace lmc
