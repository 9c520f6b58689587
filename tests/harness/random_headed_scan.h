#pragma once

#include "compiler/ir/module.h"

namespace lmc::testing {

/// An entry point `run` with one scan that the persistent kernel takes, and the gradients of all
/// its inputs. Its step has some of heads, a softmax over groups, and attention over a fixed
/// memory.
Module record_random_headed_scan(int seed);

}  // namespace lmc::testing
