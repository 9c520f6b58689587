#pragma once

#include "compiler/onnx/import.h"
#include "tools/lmc/commands.h"

namespace lmc {

/// Throws UsageError for a --const, --state or --shape that is malformed.
onnx::ImportOptions options_of(const ImportCommand& command);

}  // namespace lmc
