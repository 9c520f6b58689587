#pragma once

#include <map>
#include <random>
#include <string>
#include <vector>

#include "tests/harness/back_end.h"
#include "tools/check/caller_memory.h"
#include "tools/check/compiled_module.h"

namespace lmc::testing {

enum class Layouts {
  kDense,
  kPitched,     ///< contiguous rows that start at multiples of 16 bytes
  kTransposed,  ///< column-major, with a pitch
  kAny,         ///< axes in any order, with gaps, steps and negative strides, at any element
  kRepeating,   ///< the same, and some inputs have strides of 0
};

/// A compiled module whose inputs and outputs are all bound to views. All bytes around and between
/// their elements are sentinels: a NaN or -1 where they are read, and an error where they change.
class StridedModule : public CompiledModule {
 public:
  StridedModule(Module module, const BackEnd& back_end);

  /// Binds new memory, with layouts that depend on the seed alone.
  void lay_out(Layouts layouts, Where where, unsigned seed);

  /// Elements that share a place get the last one's value.
  void write(const std::string& tensor, const Elements& elements) override;
  /// Throws Error if a sentinel has changed.
  Elements read(const std::string& tensor) override;

 private:
  struct Bound {
    CallerMemory memory;
    lmc_dtype dtype;
    std::vector<int64_t> offsets;  ///< of each element, in bytes
  };

  void bind(const lmc_tensor_info& tensor, Layouts layouts, Where where, std::mt19937& random);

  std::map<std::string, Bound> bound_;
};

/// The memory that the back end's device calls its own.
inline Where memory_of(const BackEnd& back_end) {
  return back_end.device == kCuda ? Where::kGpu : Where::kHost;
}

CompileOptions options_for_views(const BackEnd& back_end);

}  // namespace lmc::testing
