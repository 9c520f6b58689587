#pragma once

#include <map>
#include <set>
#include <string>

#include "compiler/driver/compile.h"
#include "tools/check/caller_memory.h"
#include "tools/common/handles.h"
#include "tools/reference/executor.h"

namespace lmc::testing {

/// A stateless plan, ready to call.
struct Stateless {
  Stateless(const Module& module, CompileOptions options, std::set<std::string> later = {});

  const Module& module;
  std::string explanation;
  PlanHandle plan;
  FunctionHandle function;
};

/// All the memory of one forward and backward pass, at the dimensions that the module has now. What
/// the calls have not written is NaN, and each block lies between sentinels.
class Caller {
 public:
  Caller(const Stateless& callee, const NamedElements& inputs);

  /// Each gives its outputs, and then spoils them and its workspace. They throw Error if a call
  /// fails, or writes where it must not.
  NamedElements forward() { return call(0); }
  NamedElements backward() { return call(1); }

  /// The halves of those two, with no checks on memory. The second waits.
  void enqueue(size_t entry, void* stream = nullptr) const;
  NamedElements take_outputs(size_t entry) const;

  lmc_call_sizes sizes{};

 private:
  class Block {
   public:
    Block(Where where, int64_t bytes, int64_t alignment);

    char* data() const { return memory_.data() + start_; }
    void write(std::string_view bytes) const { memory_.write(start_, bytes); }
    /// Throws Error if a sentinel has changed.
    std::string read() const;
    void spoil() const { write(std::string(bytes_, '\xFF')); }

   private:
    int64_t start_;
    int64_t bytes_;
    CallerMemory memory_;
  };

  NamedElements call(size_t entry);

  const Stateless& callee_;
  Extents dimensions_;
  std::map<std::string, Block> blocks_;
};

/// Makes inputs of the module's globals, and returns values for all of its inputs. Those of the
/// globals follow their fills.
class Samples {
 public:
  explicit Samples(Module& module);

  /// At the module's dimensions. Integers are below `limit`.
  NamedElements draw(int64_t limit) const;

 private:
  const Module& module_;
  std::map<std::string, Fill> fills_;
};

/// The probes, which are cotangents, and every output but the results.
std::set<std::string> later_of(const Module& module);

/// Also expects that repeated calls give the same bits.
void expect_like_interpreter(const Stateless& callee, const NamedElements& inputs,
                             double tolerance);

}  // namespace lmc::testing
