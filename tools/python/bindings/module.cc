#include "lmc/runtime.hpp"
#include "support/error.h"
#include "tools/python/bindings/bindings.h"

nanobind::object lmc::python::decoded(std::string_view text) {
  return nb::bytes(text.data(), text.size()).attr("decode")("utf-8", "replace");
}

NB_MODULE(_core, module) {
  using namespace lmc::python;
  module.doc() =
      "The builder, the compiler and the runtime. The package lmc exports their public names.";
  module.def("_version", lmc_version);
  module.attr("_OWN_STREAM") = reinterpret_cast<uintptr_t>(LMC_OWN_STREAM);
  // Other libraries, such as torch.compile, hold objects past the interpreter's end.
  nb::set_leak_warnings(false);

  const nb::exception<lmc::Error> error(module, "Error", PyExc_RuntimeError);
  nb::register_exception_translator(
      [](const std::exception_ptr& thrown, void* type) {
        try {
          std::rethrow_exception(thrown);
        } catch (const lmc::rt::Error& failure) {
          PyErr_SetObject(static_cast<PyObject*>(type), decoded(failure.what()).ptr());
        } catch (const lmc::Error& failure) {
          PyErr_SetObject(static_cast<PyObject*>(type), decoded(failure.what()).ptr());
        }
      },
      error.ptr());

  bind_ops(module);
  bind_builder(module);
  bind_functions(module);
  bind_runtime(module);
  bind_calls(module);
  bind_commands(module);
}
