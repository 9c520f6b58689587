#pragma once

#include <compare>
#include <optional>
#include <string>
#include <vector>

namespace lmc {

struct LibraryVersion {
  int major = 0;
  int minor = 0;

  auto operator<=>(const LibraryVersion&) const = default;
};

/// "13.0"
std::string to_string(const LibraryVersion& version);

/// A vendor library that is loaded on first use, so that one binary starts on any machine.
/// It stays loaded until the process ends.
class SharedLibrary {
 public:
  /// How a library tells its version, and which ones will do.
  struct Versions {
    const char* symbol;
    std::optional<LibraryVersion> (*ask)(void* function);
    LibraryVersion oldest;
    std::optional<int> newest_major;  ///< none if every later one will do
  };

  struct Request {
    std::string title;                 ///< "cuBLAS"
    std::vector<std::string> sonames;  ///< "libcublasLt.so.13", then any that is second best
    std::string needed_by;             ///< "matmul %logits in @train_step"
    std::string cure;        ///< empty for the usual one: install it, or compile for the CPU
    bool in_toolkit = true;  ///< false for the driver, which only the system's loader can find
    std::optional<Versions> versions;  ///< a file's name proves nothing, since people link them
  };

  struct Search {
    void* handle = nullptr;  ///< null if no file would do
    std::string path;
    std::optional<LibraryVersion> version;  ///< of that file, or else of the last one refused
    std::vector<std::string> tried;         ///< each place that failed, and why
  };

  /// Looks for a library of the toolkit in $LMC_CUDA_PATH alone if that is set; else among
  /// those that the process has loaded, where the system's loader looks, and then in $CUDA_HOME and
  /// /usr/local/cuda.
  static Search search(const Request& request);

  /// If the search fails, throws Error with what needed it, what was tried and the cure.
  explicit SharedLibrary(Request request);

  /// Throws the same kind of Error if the library lacks the symbol.
  template <class Function>
  void bind(Function*& function, const char* name) const {
    function = reinterpret_cast<Function*>(symbol(name));
  }
  void* symbol(const char* name) const;

 private:
  [[noreturn]] void fail(const std::vector<std::string>& tried) const;

  Request request_;
  void* handle_ = nullptr;
};

/// "9", "12.8 to 13" or "12.8 or later"
std::string to_string(const SharedLibrary::Versions& versions);

/// What to do if it cannot be loaded. It may have several lines.
std::string cure_of(const SharedLibrary::Request& request);

}  // namespace lmc
