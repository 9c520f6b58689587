#pragma once

#include <optional>
#include <string>

#include "compiler/backends/source_writer.h"
#include "compiler/scan/local/gpu/block_program.h"

namespace lmc::cuda {

/// Some of the iterations of a task's only loop. Its carries pass from one stretch to the next in
/// the variables carry0, carry1 and so on, which the caller declares.
struct Stretch {
  size_t loop;
  std::string first;
  std::string end;
  bool resumes = false;  ///< Its carries start from those variables, and else it sets them.
  std::string is_last;   ///< Unless this holds, a block that resumes has nothing to do after it.
};

/// Writes what a block does for the task that `number` names. The pointers must be declared.
void write_task(const BlockProgram& program, const std::string& number,
                const std::optional<Stretch>& stretch, SourceWriter& out);

}  // namespace lmc::cuda
