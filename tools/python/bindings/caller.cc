#include "tools/python/bindings/caller.h"

#include <filesystem>

#include "support/format.h"
#include "tools/python/bindings/bindings.h"

namespace lmc::python {

namespace {

thread_local std::string given_origin;

}  // namespace

void set_origin(std::string origin) { given_origin = std::move(origin); }

Origin at_callers_line() {
  if (!given_origin.empty()) return Origin(given_origin);
  PyFrameObject* frame = PyEval_GetFrame();
  if (frame == nullptr) return Origin::at("");
  const nb::object code = nb::steal(reinterpret_cast<PyObject*>(PyFrame_GetCode(frame)));
  const nb::bytes path(code.attr("co_filename").attr("encode")("utf-8", "replace"));
  return Origin::at(strf("{}:{}", std::filesystem::path(path.c_str()).filename().string(),
                         PyFrame_GetLineNumber(frame)));
}

}  // namespace lmc::python
