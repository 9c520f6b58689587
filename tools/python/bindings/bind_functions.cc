// What lmc.torch needs beyond the public builder.
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/tuple.h>

#include "compiler/formats/text.h"
#include "tools/python/bindings/crossing.h"
#include "tools/python/bindings/pure_function.h"

namespace lmc::python {
namespace {

using namespace nb::literals;
using PyPort = std::tuple<std::string, std::string, PyShape>;

template <Ports (*ports_of)(const Module&)>
std::vector<PyPort> describe_ports(const Module& model) {
  std::vector<PyPort> ports;
  for (const auto& [name, type] : ports_of(model))
    ports.emplace_back(name, outward(type.dtype), outward(type.shape));
  return ports;
}

}  // namespace

void bind_functions(nb::module_& module) {
  module
      .def(
          "_pure_function",
          [](const Module& model, const std::string& entry, const Stacks& stacks,
             const std::optional<std::string>& floats) {
            return pure_function(model, entry, stacks, inward<std::optional<DType>>(floats));
          },
          "model"_a, "entry"_a, "stacks"_a, "floats"_a = nb::none())
      .def("_inputs_of", describe_ports<inputs_of>, "model"_a)
      .def("_outputs_of", describe_ports<outputs_of>, "model"_a)
      .def("_with_dimensions", with_dimensions, "model"_a, "dimensions"_a)
      .def("_set_origin", set_origin, "origin"_a)
      .def(
          "_parse", [](const std::string& text) { return parse(text, "a function of lmc.torch"); },
          "text"_a)
      .def(
          "_evaluate",
          [](const PyDim& dim, const Bindings& extents) {
            return inward<Dim>(dim).evaluate(extents);
          },
          "dim"_a, "extents"_a)
      .def(
          "_inline",
          [](const Module& model, const PyValues& inputs) {
            return outward(inline_function(model, inward<Values>(inputs)));
          },
          "model"_a, "inputs"_a);
}

}  // namespace lmc::python
