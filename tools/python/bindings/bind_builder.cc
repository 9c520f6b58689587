// Models, and the parts of the builder that call Python functions back.
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/map.h>

#include <algorithm>

#include "compiler/builder/scan.h"
#include "compiler/formats/model_file.h"
#include "compiler/formats/text.h"
#include "models/cells.h"
#include "models/roles.h"
#include "models/stock.h"
#include "support/error.h"
#include "support/files.h"
#include "tools/python/bindings/crossing.h"
#include "tools/python/bindings/watched_layer.h"

namespace lmc::python {

using models::Cell;
using models::Layer;
using PyLayer = Lent<WatchedLayer*>;

struct PyGates {
  PyValue weight_ih;
  PyValue weight_hh;
  PyValue bias_ih;
  PyValue bias_hh;
};

template <>
struct Crossing<Layer> {
  using Outer = PyLayer;
  static const Layer& in(const PyLayer& layer) { return *layer.get(); }
};

template <>
struct Crossing<Layer::Gates> {
  using Outer = PyGates;
  static Layer::Gates in(const PyGates& gates) {
    return {gates.weight_ih.get(), gates.weight_hh.get(), gates.bias_ih.get(), gates.bias_hh.get()};
  }
  static PyGates out(const Layer::Gates& gates) {
    return {outward(gates.weight_ih), outward(gates.weight_hh), outward(gates.bias_ih),
            outward(gates.bias_hh)};
  }
};

namespace {

using namespace nb::literals;
using CellFunction = nb::typed<nb::callable, PyValue(PyLayer)>;
using PyCell = std::variant<std::string, CellFunction>;
using PyStep = std::pair<PyValues, PyValues>;
using StepFunction = nb::typed<nb::callable, std::variant<PyValue, PyValues>(...)>;
using BodyFunction = nb::typed<nb::callable, PyStep(...)>;
using PyGradients = std::vector<std::optional<PyValue>>;
using BackwardFunction = nb::typed<nb::callable, PyGradients(PyValue, PyValue)>;

template <class T>
T returned(nb::handle result, std::string_view expectation) {
  std::optional<T> converted;
  if (nb::try_cast(result, converted) && converted) return *converted;
  throw nb::type_error(strf("{}, not {}", expectation, nb::inst_name(result).c_str()).c_str());
}

nb::object call_with(const nb::callable& function, const Values& arguments) {
  return function(*nb::cast(outward(arguments)));
}

Cell cell_of(const PyCell& cell) {
  if (const auto* name = std::get_if<std::string>(&cell)) {
    const auto found = std::ranges::find(models::all_cells(), *name, &Cell::name);
    if (found != models::all_cells().end()) return *found;
    throw Error("unknown cell '{}': give a function, or one of {}", *name,
                join(stock_cells(), ", "));
  }
  return {"custom", [function = std::get<CellFunction>(cell)](const Layer& layer) {
            const Recording recording;
            WatchedLayer watched(layer);
            const nb::object output = function(PyLayer(&watched, recording.number(), "Layer"));
            return watched.finish(returned<PyValue>(output, "a cell must return a Value").get());
          }};
}

PyValue run_layer(const PyLayer& layer, const PyValues& states, const StepFunction& step) {
  const auto record_step = [&](const Values& arguments) {
    const Recording recording;
    const nb::object next = call_with(step, arguments);
    if (nb::isinstance<PyValue>(next)) return Values{nb::cast<PyValue>(next).get()};
    const auto list = returned<PyValues>(next, "a step must return the next states");
    if (list.empty()) throw Error("a step must return at least one state, which is its output");
    return inward<Values>(list);
  };
  return outward(layer.get()->run_watched(inward<Values>(states), record_step));
}

PyStep run_scan(const PyValues& carries, const PyValues& sequences, const BodyFunction& body,
                bool reverse, const std::optional<PyDim>& steps,
                const std::optional<PyValue>& lengths, const std::optional<PyValue>& resets,
                const std::optional<PyValues>& reset_to) {
  const ScanBody record_body = [&](const Values& arguments) {
    const Recording recording;
    const auto [next, emits] =
        returned<PyStep>(call_with(body, arguments),
                         "a scan's body must return two lists of Values, carries and emits");
    return Step{inward<Values>(next), inward<Values>(emits)};
  };
  const Step result = scan(inward<Values>(carries), inward<Values>(sequences), record_body,
                           {.reverse = reverse,
                            .steps = inward<std::optional<Dim>>(steps),
                            .lengths = lengths ? lengths->get() : Value(),
                            .resets = resets ? resets->get() : Value(),
                            .reset_to = reset_to ? inward<Values>(*reset_to) : Values()});
  return {outward(result.carries), outward(result.emits)};
}

PyValue with_backward(const PyValue& y, const PyValues& inputs, const BackwardFunction& backward) {
  const Backward record = [&](Value result, Value gradient) {
    const auto given = returned<PyGradients>(call_with(backward, {result, gradient}),
                                             "a backward must return a list of Values or None");
    Values gradients;
    for (const auto& each : given) gradients.push_back(each ? each->get() : Value());
    return gradients;
  };
  return outward(custom_gradient(y.get(), inward<Values>(inputs), record));
}

Value recurrent_layer(EntryPoint& entry, const PyCell& cell, Value x, int64_t hidden, int64_t index,
                      const std::string& state_prefix, bool is_training, bool reverse,
                      std::optional<Value> lengths, int64_t heads) {
  if (x.rank() != 3) throw Error("a layer takes [steps, batch, width], not {}", x.type());
  if (hidden < 1) throw Error("a layer needs at least one hidden unit, not {}", hidden);
  if (heads < 1) throw Error("a layer needs at least one head, not {}", heads);
  return cell_of(cell).record(
      {.entry = entry,
       .input = x,
       .units = hidden,
       .index = index,
       .is_training = is_training,
       .settings = {.heads = heads},
       .state_prefix = state_prefix,
       .options = {.reverse = reverse, .lengths = lengths.value_or(Value())}});
}

void bind_model(nb::module_& module) {
  nb::class_<Fill>(module, "Fill", "How a parameter or state gets its first value.")
      .def_prop_ro("kind",
                   [](const Fill& fill) {
                     constexpr std::array kNames{"constant", "uniform", "normal", "seed"};
                     return kNames.at(static_cast<size_t>(fill.kind));
                   })
      .def_ro("a", &Fill::a, "The constant, the lower bound or the mean.")
      .def_ro("b", &Fill::b, "The upper bound or the deviation.");
  module.def("filled_with", crossing(filled_with), "number"_a)
      .def("uniform", uniform, "low"_a, "high"_a)
      .def("normal", normal, "mean"_a, "deviation"_a);

  nb::class_<Global>(module, "Variable", "A parameter or state of a model.")
      .def_ro("name", &Global::name)
      .def_ro("fill", &Global::fill)
      .def_prop_ro("shape", [](const Global& global) { return outward(global.type.shape); })
      .def_prop_ro("dtype", [](const Global& global) { return outward(global.type.dtype); });

  const auto globals_of = [](Global::Kind kind) {
    return [kind](const Module& model) {
      std::vector<Global> chosen = model.globals;
      std::erase_if(chosen, [kind](const Global& global) { return global.kind != kind; });
      return chosen;
    };
  };
  nb::class_<Module>(module, "Model", "A recorded graph. str() gives its text IR.")
      .def_static("load", load_module, "path"_a, "Reads a model file or text IR.")
      .def(
          "save",
          [](const Module& model, const std::filesystem::path& path) {
            write_file(path, write_model(model));
          },
          "path"_a)
      .def("__str__", [](const Module& model) { return print(model); })
      .def_ro("dimensions", &Module::dimensions)
      .def_ro("properties", &Module::properties)
      .def_prop_ro("parameters", globals_of(Global::Kind::kParameter), nb::rv_policy::move)
      .def_prop_ro("states", globals_of(Global::Kind::kState), nb::rv_policy::move);

  module.def(
      "_record_stock_model",
      [](const std::string& name, const models::Settings& settings,
         const std::optional<CellFunction>& cell) {
        Recording::require_none("record a stock model");
        return cell ? record_stock_model(name, settings, cell_of(*cell))
                    : record_stock_model(name, settings);
      },
      "name"_a, "settings"_a, "cell"_a.none());
}

void bind_entry_point(nb::module_& module) {
  nb::class_<PyEntry>(module, "EntryPoint", "The entry point that is being recorded.")
      .def(
          "input",
          crossing([](EntryPoint& entry, const std::string& name, const Shape& shape, DType dtype) {
            return entry.input(name, {dtype, shape});
          }),
          "name"_a, "shape"_a, "dtype"_a = "f32")
      .def("output", crossing([](EntryPoint& entry, const std::string& name, Value value) {
             entry.output(name, value);
           }),
           "name"_a, "value"_a)
      .def("parameter",
           crossing([](EntryPoint& entry, const std::string& name, const Shape& shape, Fill fill) {
             return entry.parameter(name, shape, fill);
           }),
           "name"_a, "shape"_a, "fill"_a, "An f32 tensor of the weights file.")
      .def("state",
           crossing([](EntryPoint& entry, const std::string& name, const Shape& shape, DType dtype,
                       std::optional<Fill> fill) {
             return entry.state(name, {dtype, shape}, fill.value_or(Fill()));
           }),
           "name"_a, "shape"_a, "dtype"_a = "f32", "fill"_a = nb::none(),
           "A tensor that lasts from call to call, and is zero at first unless a fill is given.")
      .def_prop_ro("parameters", crossing([](EntryPoint& entry) { return entry.parameters(); }),
                   "Those that this entry point has asked for so far.")
      .def("update", crossing([](EntryPoint& entry, Value current, Value next) {
             entry.update(current, next);
           }),
           "current"_a, "next"_a, "Changes a parameter or state when the call ends.")
      .def("random_uniform", crossing([](EntryPoint& entry, const Shape& shape) {
             return entry.random_uniform(shape);
           }),
           "shape"_a)
      .def("random_mask", crossing([](EntryPoint& entry, const Shape& shape, double probability) {
             return entry.random_mask(shape, probability);
           }),
           "shape"_a, "probability"_a);

  nb::class_<Builder>(module, "Builder", "Records a model.")
      .def(nb::init<>())
      .def("dimension", &Builder::dimension, "name"_a, "usual_extent"_a)
      .def("property", &Builder::property, "name"_a, "value"_a)
      .def(
          "declare_role",
          [](Builder& builder, const std::string& tensor, const std::string& role) {
            declare_role(builder, tensor, models::parse_role(role));
          },
          "tensor"_a, "role"_a, "Says what a tensor is to training, whatever its name.")
      .def(
          "entry_point",
          [](Builder& builder, const std::string& name,
             const nb::typed<nb::callable, void(PyEntry)>& record) {
            Recording::require_none("start an entry point");
            builder.entry_point(name, [&](EntryPoint& entry) {
              const Recording recording;
              record(PyEntry(&entry, recording.number(), "EntryPoint"));
            });
          },
          "name"_a, "record"_a, "Calls `record` once. If that raises, the model is left as it was.")
      .def(
          "finish",
          [](Builder& builder) {
            Recording::require_none("finish a model");
            return builder.finish();
          },
          "The verified model. The builder is then empty.");

  module.def(
      "scan", run_scan, "carries"_a, "sequences"_a, "body"_a, nb::kw_only(), "reverse"_a = false,
      "steps"_a = nb::none(), "lengths"_a = nb::none(), "resets"_a = nb::none(),
      "reset_to"_a = nb::none(),
      "Runs `body` along the sequences' first axis. It takes each carry and a slice of each\n"
      "sequence, and returns the next carries and the values to emit. This returns the last\n"
      "carries, and each emit stacked over time.");
  module.def("custom_gradient", with_backward, "y"_a, "inputs"_a, "backward"_a,
             "The value of y, with a gradient for `inputs` alone. `backward` takes y and its\n"
             "gradient, and returns each input's gradient, or None.");
}

void bind_layer(nb::module_& module) {
  nb::class_<PyGates>(module, "Gates", "The usual parameters of a cell.")
      .def_ro("weight_ih", &PyGates::weight_ih)
      .def_ro("weight_hh", &PyGates::weight_hh)
      .def_ro("bias_ih", &PyGates::bias_ih)
      .def_ro("bias_hh", &PyGates::bias_hh)
      .def("__call__",
           crossing([](const Layer::Gates& gates, Value x, Value h) { return gates(x, h); }), "x"_a,
           "h"_a, "Both products and both biases.");

  nb::class_<PyLayer>(module, "Layer", "One recurrent layer, as its cell sees it.")
      .def_prop_ro("entry",
                   [](const PyLayer& layer) {
                     return PyEntry(&layer.get()->entry, layer.recording(), "EntryPoint");
                   })
      .def_prop_ro("input", crossing([](const Layer& layer) { return layer.input; }),
                   "[steps, batch, input_width]")
      .def_prop_ro("input_width", crossing([](const Layer& layer) { return layer.input_width(); }))
      .def_prop_ro("hidden", crossing([](const Layer& layer) { return layer.units; }))
      .def_prop_ro("index", crossing([](const Layer& layer) { return layer.index; }))
      .def_prop_ro("is_training", crossing([](const Layer& layer) { return layer.is_training; }))
      .def("parameter",
           crossing([](const Layer& layer, const std::string& name, const Shape& shape,
                       std::optional<Fill> fill) { return layer.parameter(name, shape, fill); }),
           "name"_a, "shape"_a, "fill"_a = nb::none())
      .def("gates", crossing([](const Layer& layer, int64_t count, std::optional<Dim> h_width) {
             return layer.gates(count, std::move(h_width));
           }),
           "count"_a, "h_width"_a = nb::none(), "Parameters with `count` blocks of `hidden` rows.")
      .def("state",
           crossing([](const Layer& layer, const std::string& name, std::optional<Dim> width) {
             return layer.state(name, std::move(width));
           }),
           "name"_a, "width"_a = nb::none(), "[batch, width], zero at first.")
      .def("state", crossing([](const Layer& layer, const std::string& name, const Shape& shape) {
             return layer.state(name, shape);
           }),
           "name"_a, "shape"_a, "[batch, *shape], zero at first.")
      .def("run", run_layer, "states"_a, "step"_a,
           "Scans the input. `step` takes each state and then x, and returns the next states.\n"
           "It may add one more value as the output, which is otherwise the first state.\n"
           "This returns the output of all steps.");

  module.def("recurrent_layer", crossing(recurrent_layer), "entry"_a, "cell"_a, "x"_a, "hidden"_a,
             nb::kw_only(), "index"_a = 0, "state_prefix"_a = "", "is_training"_a = false,
             "reverse"_a = false, "lengths"_a = nb::none(), "heads"_a = 1,
             "Runs a cell, or the stock one of that name, over x [steps, batch, width].\n"
             "With a `state_prefix`, its states last from call to call.");
}

}  // namespace

void bind_builder(nb::module_& module) {
  bind_model(module);
  bind_entry_point(module);
  bind_layer(module);
}

}  // namespace lmc::python
