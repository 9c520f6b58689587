#pragma once

#include "compiler/ir/origin.h"

namespace lmc::python {

/// While it lives, new nodes come from the line of Python that is running. A model keeps only the
/// file's name, since its folders may be private.
Origin at_callers_line();

/// For this thread, in place of that line: where a traced operator was called. Empty ends it.
void set_origin(std::string origin);

}  // namespace lmc::python
