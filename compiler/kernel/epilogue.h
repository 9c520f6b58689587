#pragma once

#include <optional>

#include "compiler/kernel/command.h"

namespace lmc {

/// The command as the product's epilogue, if it is a pointwise kernel that reads the product only
/// at its own row, and at its own column of each segment.
std::optional<Epilogue> as_epilogue(const Command& command, const Product& product);

/// If each point's access is to its own row of the matrix and its own place in a run of columns,
/// the first of those columns.
std::optional<int64_t> own_column(const Kernel& kernel, int argument, const Index& index,
                                  const Matrix& matrix);

}  // namespace lmc
