// What the device code needs to know of each exchange, as template arguments.
#pragma once

#include <string>

#include "compiler/backends/source_writer.h"
#include "compiler/scan/persistent/tiling.h"

namespace lmc::cuda {

/// Defines a struct for each exchange.
void write_layouts(const Recurrence& recurrence, const Tiling& tiling, SourceWriter& out);
std::string layout_name(size_t exchange);

/// The template in device/ that takes the struct.
const char* class_of(const Recurrence::Exchange& exchange, const Tiling::Exchange& layout);

}  // namespace lmc::cuda
