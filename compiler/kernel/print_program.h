#pragma once

#include <string>

#include "compiler/kernel/program.h"

namespace lmc {

/// A line for each command, with the buffers that it reads and writes, and its place in the
/// schedule.
std::string print(const Program& program);

}  // namespace lmc
