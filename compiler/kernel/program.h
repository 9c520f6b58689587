#pragma once

#include <array>
#include <optional>
#include <utility>

#include "compiler/ir/module.h"
#include "compiler/kernel/fuse.h"

namespace lmc {

/// What a caller can read and write by name.
struct Tensor {
  enum class Role { kParameter, kState, kInput, kOutput };
  std::string name;
  Role role;
  Type type;
  Fill fill;
  BufferId buffer;

  /// As in schema/plan.fbs.
  struct Binding {
    BufferId strides;
    BufferId stand_in;
    std::vector<Command> copy_in;
    std::vector<Command> copy_out;
  };
  std::optional<Binding> binding;
};

struct Entry {
  std::string name;
  std::vector<uint32_t> inputs;  ///< tensors
  std::vector<uint32_t> outputs;
  std::vector<Command> commands;
  std::vector<std::pair<uint32_t, uint32_t>> in_place;  ///< an input and an output
};

/// A plan before its kernels have code and its buffers have places.
struct Program {
  Memory memory;
  std::vector<Tensor> tensors;
  std::vector<Entry> entries;  ///< with kRefreshFunction, if the module has it

  /// Gives every global, input and output a buffer, and fuses each function.
  /// The program refers to the module's nodes.
  static Program of(Module& module, const LowerScan& lower_scan, Loops loops = Loops::kAny);
  /// For a module with one function and no globals. If any of its outputs come `later`, a second
  /// entry point gives those.
  static Program stateless(Module& module, const std::set<std::string>& later,
                           const LowerScan& lower_scan);
};

/// Visits each command, a loop before its body.
template <class Commands, class Visit>
void for_each_command(Commands& commands, const Visit& visit) {
  for (auto& command : commands) {
    visit(command);
    if (auto* loop = std::get_if<Loop>(&command.action)) for_each_command(loop->body, visit);
  }
}

}  // namespace lmc
