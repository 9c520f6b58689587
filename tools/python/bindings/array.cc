#include "tools/python/bindings/array.h"

#include <nanobind/stl/string.h>

#include "lmc/runtime.hpp"
#include "support/format.h"

namespace lmc::python {
namespace {

using namespace nb::literals;

bool is_on_gpu(nb::handle source) {
  if (!nb::hasattr(source, "__dlpack_device__")) return false;
  const nb::int_ type(source.attr("__dlpack_device__")()[0]);
  return nb::cast<int>(type) == nb::device::cuda::value ||
         nb::cast<int>(type) == nb::device::cuda_managed::value;
}

/// The producer makes the stream wait for its own work. DLPack calls the default stream 1, and only
/// from its version 1 on has a read-only flag.
nb::object capsule_for(nb::handle source, uintptr_t stream) {
  const nb::object dlpack = source.attr("__dlpack__");
  const uintptr_t number = stream == 0 ? 1 : stream;
  try {
    return dlpack("stream"_a = number, "max_version"_a = nb::make_tuple(1, 0));
  } catch (const nb::python_error& error) {
    if (!error.matches(PyExc_TypeError)) throw;
  }
  return dlpack("stream"_a = number);
}

/// JAX's arrays must never change, and on a GPU no protocol says so.
bool is_from_jax(nb::handle source) {
  return nb::cast<std::string>(source.type().attr("__module__")).starts_with("jax");
}

/// Some libraries say so by the buffer protocol alone.
bool has_read_only_buffer(nb::handle source) {
  Py_buffer buffer;
  if (PyObject_GetBuffer(source.ptr(), &buffer, PyBUF_RECORDS_RO) != 0) {
    PyErr_Clear();
    return false;
  }
  const bool result = buffer.readonly != 0;
  PyBuffer_Release(&buffer);
  return result;
}

}  // namespace

Array::Array(nb::handle source, uintptr_t stream) {
  const nb::object exporter = is_on_gpu(source) ? capsule_for(source, stream) : nb::borrow(source);
  nb::ndarray<> writable;
  is_read_only_ = is_from_jax(source) || has_read_only_buffer(source) ||
                  !nb::try_cast(exporter, writable, /*convert=*/false);
  if (!is_read_only_) owner_ = nb::ndarray<nb::ro>(writable);
  if (source.is_none() || (is_read_only_ && !nb::try_cast(exporter, owner_, /*convert=*/false))) {
    throw nb::type_error(strf("expected an array that DLPack or the buffer protocol can describe, "
                              "and this {} is not one",
                              nb::inst_name(source).c_str())
                             .c_str());
  }
  const nb::dlpack::dltensor tensor{.data = const_cast<void*>(owner_.data()),
                                    .device = {owner_.device_type(), owner_.device_id()},
                                    .ndim = static_cast<int32_t>(owner_.ndim()),
                                    .dtype = owner_.dtype(),
                                    .shape = const_cast<int64_t*>(owner_.shape_ptr()),
                                    .strides = const_cast<int64_t*>(owner_.stride_ptr())};
  rt::check(lmc_view_from_dlpack(&tensor, &view_));
}

}  // namespace lmc::python
