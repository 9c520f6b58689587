#pragma once

#include "compiler/ir/module.h"

namespace lmc::testing {

/// As `record_random_scan`, for a scan with a matrix for each row and head. Its transition is
/// often linear, and it may have lengths, resets, dropout and ops that mix its heads. Its steps and
/// its batch are dimensions.
Module record_random_matrix_scan(int seed);

}  // namespace lmc::testing
