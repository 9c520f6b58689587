#include "lmc/runtime.hpp"
#include "support/error.h"
#include "tools/python/bindings/bindings.h"

NB_MODULE(_core, module) {
  using namespace lmc::python;
  module.doc() = "The builder and the runtime. The package lmc exports their public names.";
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
          PyErr_SetString(static_cast<PyObject*>(type), failure.what());
        }
      },
      error.ptr());

  bind_ops(module);
  bind_builder(module);
  bind_runtime(module);
}
