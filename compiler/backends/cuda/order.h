#pragma once

#include "compiler/kernel/command.h"

namespace lmc {

/// Makes each command follow only those that it must not run beside. With `shares_launches`,
/// kernels that wait for the same commands become one launch.
void order_by_hazards(std::vector<Command>& commands, bool shares_launches);

}  // namespace lmc
