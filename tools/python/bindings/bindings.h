// The parts of the extension module lmc._core.
#pragma once

#include <nanobind/nanobind.h>

#include <string_view>

namespace lmc::python {

namespace nb = nanobind;

void bind_ops(nb::module_& module);
void bind_builder(nb::module_& module);
void bind_functions(nb::module_& module);
void bind_runtime(nb::module_& module);
void bind_calls(nb::module_& module);
void bind_commands(nb::module_& module);

/// For messages, which may quote any bytes.
nb::object decoded(std::string_view text);

}  // namespace lmc::python
