// Values, and the builder's functions on them.
#include <numeric>

#include "compiler/builder/convolution.h"
#include "compiler/builder/layers.h"
#include "compiler/builder/optimizers.h"
#include "compiler/builder/ragged.h"
#include "compiler/builder/sampling.h"
#include "compiler/builder/scan.h"
#include "support/error.h"
#include "tools/python/bindings/crossing.h"

namespace lmc::python {
namespace {

using namespace nb::literals;

void bind_dim(nb::module_& module) {
  using Arithmetic = Dim (*)(const Dim&, const Dim&);
  nb::class_<Dim> dim(module, "Dim", "An extent that is fixed when the model is compiled.");
  const auto define = [&dim](const std::string& name, Arithmetic apply) {
    const auto left = [=](const Dim& a, const PyDim& b) {
      return outward(apply(a, inward<Dim>(b)));
    };
    const auto right = [=](const Dim& b, int64_t a) { return outward(apply(a, b)); };
    dim.def(strf("__{}__", name).c_str(), left, nb::is_operator());
    dim.def(strf("__r{}__", name).c_str(), right, nb::is_operator());
  };
  define("add", [](const Dim& a, const Dim& b) { return a + b; });
  define("sub", [](const Dim& a, const Dim& b) { return a - b; });
  define("mul", [](const Dim& a, const Dim& b) { return a * b; });
  dim.def(
      "__floordiv__", [](const Dim& a, int64_t b) { return outward(floor_div(a, b)); },
      nb::is_operator());
  dim.def("__eq__", [](const Dim& a, nb::handle b) {
    return nb::isinstance<Dim>(b) && a == nb::cast<const Dim&>(b);
  });
  dim.def("__hash__", [](const Dim& a) { return std::hash<std::string>()(to_string(a)); });
  dim.def("__repr__", [](const Dim& a) { return to_string(a); });
}

using Binary = Value (*)(Operand, Operand);

// Given what is no operand, Python would compare identities, and a graph would take the answer for
// a number. So that is a TypeError, unless it asks for None.
void define_equality(nb::class_<PyValue>& value, const char* name, Binary compare) {
  const auto method = [compare](const PyValue& self,
                                const std::optional<PyOperand>& other) -> nb::object {
    if (!other) return nb::not_implemented();
    return nb::cast(outward(compare(self.get(), inward<Operand>(*other))));
  };
  const std::string signature = strf("def {}(self, other: Value | float, /) -> Value", name);
  value.def(name, method, nb::arg().none(), nb::sig(signature.c_str()));
}

void bind_value(nb::module_& module) {
  nb::class_<PyValue> value(module, "Value", "A tensor in the graph that is being recorded.");
  const auto define = [&value](const std::string& name, Binary apply, bool is_reflected = false) {
    const auto method = [=](const PyValue& self, const PyOperand& other) {
      const Operand operand = inward<Operand>(other);
      return outward(is_reflected ? apply(operand, self.get()) : apply(self.get(), operand));
    };
    value.def(strf("__{}{}__", is_reflected ? "r" : "", name).c_str(), method, nb::is_operator());
  };
  for (const bool is_reflected : {false, true}) {
    define("add", &lmc::operator+, is_reflected);
    define("sub", &lmc::operator-, is_reflected);
    define("mul", &lmc::operator*, is_reflected);
    define("truediv", &lmc::operator/, is_reflected);
    define("pow", &lmc::pow, is_reflected);
    define("and", &logical_and, is_reflected);
    define("or", &logical_or, is_reflected);
    define("xor", &logical_xor, is_reflected);
  }
  define("lt", &lmc::operator<);
  define("le", &lmc::operator<=);
  define("gt", &lmc::operator>);
  define("ge", &lmc::operator>=);
  define_equality(value, "__eq__", equal);
  define_equality(value, "__ne__", not_equal);
  value.def("__hash__", [](nb::handle self) { return std::hash<void*>()(self.ptr()); })
      .def("__matmul__", crossing(lmc::matmul), nb::is_operator())
      .def("__neg__", crossing([](Value x) { return -x; }))
      .def("__invert__", crossing(logical_not))
      .def("__abs__", crossing(lmc::abs))
      .def("__bool__", crossing([](Value x) -> bool {
             throw Error("{} has no truth value while it is recorded: use lmc.select", x);
           }))
      .def("__repr__", crossing([](Value x) { return strf("{} ({})", x, x.type()); }))
      .def("named", crossing([](Value x, const std::string& name) { return x.named(name); }),
           "name"_a, "Sets the name that errors, dumps and profiles show.")
      .def_prop_ro("shape", crossing([](Value x) { return x.shape(); }))
      .def_prop_ro("dtype", crossing([](Value x) { return x.dtype(); }));
}

PyValue array_from(nb::handle elements, const std::optional<std::string>& dtype) {
  const nb::object array = nb::module_::import_("numpy").attr("asarray")(elements);
  const auto kind = nb::cast<std::string>(array.attr("dtype").attr("kind"));
  if (kind.find_first_of("biuf") != 0) {
    throw nb::type_error(strf("constant_array takes real numbers or bools, not {}",
                              nb::str(array.attr("dtype")).c_str())
                             .c_str());
  }
  const char* usual = kind == "f" ? "f32" : kind == "b" ? "bool" : "i32";
  const auto numbers = nb::cast<std::vector<PyNumber>>(array.attr("ravel")().attr("tolist")());
  const Shape shape = to_shape(nb::cast<Extents>(array.attr("shape")));
  return outward(constant_array(inward<std::vector<Number>>(numbers),
                                {parse_dtype(dtype.value_or(usual)), shape}));
}

void bind_sources(nb::module_& module) {
  module
      .def("constant_array", array_from, "elements"_a, "dtype"_a = nb::none(),
           "A NumPy array, or nested lists. Floats become f32 and integers i32 by default.")
      .def("constant", crossing([](Number value, const Shape& shape, DType dtype) {
             return constant(value, {dtype, shape});
           }),
           "value"_a, "shape"_a, "dtype"_a = "f32")
      .def("zeros", crossing([](const Shape& shape, DType dtype) {
             return zeros({dtype, shape});
           }),
           "shape"_a, "dtype"_a = "f32")
      .def("iota", crossing([](const Shape& shape, int64_t axis, DType dtype) {
             return iota({dtype, shape}, axis);
           }),
           "shape"_a, "axis"_a, "dtype"_a = "i32", "Each element is its own index along the axis.")
      .def("extent_of", crossing(extent_of), "dim"_a, "dtype"_a = "f32",
           "A dimension's extent, as a scalar.");
}

void bind_elementwise(nb::module_& module, const OpDef& op) {
  const std::string name(op.name);
  const auto unary = [&op](const PyValue& x) { return outward(elementwise(op, x.get())); };
  const auto binary = [&op](const PyOperand& a, const PyOperand& b) {
    return outward(elementwise(op, inward<Operand>(a), inward<Operand>(b)));
  };
  const auto [first, second] = op.operands;
  if (op.arity() == 1) module.def(name.c_str(), unary, nb::arg(first));
  if (op.arity() == 2) module.def(name.c_str(), binary, nb::arg(first), nb::arg(second));
}

void bind_elementwise(nb::module_& module) {
  for (const OpDef* op : all_ops()) bind_elementwise(module, *op);
  module.def("select", crossing(lmc::select), "condition"_a, "if_true"_a, "if_false"_a)
      .def("cast", crossing(cast), "x"_a, "dtype"_a);
}

void bind_movement(nb::module_& module) {
  module.def("reshape", crossing(reshape), "x"_a, "shape"_a)
      .def("transpose", crossing([](Value x, const std::optional<Axes>& permutation) {
             return permutation ? transpose(x, *permutation) : transpose(x);
           }),
           "x"_a, "permutation"_a = nb::none(), "With no permutation, swaps a matrix's axes.")
      .def("broadcast", crossing(broadcast), "x"_a, "shape"_a)
      .def("slice", crossing(lmc::slice), "x"_a, "axis"_a, "start"_a, "size"_a)
      .def("split",
           crossing([](Value x, int64_t parts, int64_t axis) { return split(x, parts, axis); }),
           "x"_a, "parts"_a, "axis"_a = -1, "Equal slices.")
      .def("concat", crossing(concat), "parts"_a, "axis"_a = -1)
      .def("pad", crossing([](Value x, const Shape& shape) { return pad(x, shape); }), "x"_a,
           "shape"_a, "Grows each axis with zeros at its end.")
      .def("pad",
           crossing([](Value x, int64_t axis, const Dim& before, const Dim& after,
                       const Operand& filler) { return pad(x, axis, before, after, filler); }),
           "x"_a, "axis"_a, "before"_a, "after"_a, "filler"_a = 0, "Grows one axis at both ends.")
      .def("gather", crossing(gather), "table"_a, "indices"_a,
           "Rows of a table: [n, rest...] at [ids...] -> [ids..., rest...].")
      .def("pick", crossing(pick), "x"_a, "indices"_a,
           "One element of each row: [rows..., n] at [rows...] -> [rows...].")
      .def("scatter_add", crossing(scatter_add), "table"_a, "indices"_a, "updates"_a);
}

void bind_reductions(nb::module_& module) {
  const std::pair<const char*, Value (*)(Value, Axes, Reduced)> reductions[] = {
      {"sum", sum},   {"max", max},        {"min", min},
      {"mean", mean}, {"norm", lmc::norm}, {"logsumexp", logsumexp}};
  for (const auto& [name, reduce] : reductions) {
    const auto function = [reduce = reduce](const PyValue& x, std::optional<Axes> axes,
                                            bool keep_axes) {
      const Origin origin = at_callers_line();
      if (!axes) {
        axes.emplace(x.get().rank());
        std::iota(axes->begin(), axes->end(), 0);
      }
      return outward(reduce(x.get(), *axes, keep_axes ? kKeepAxes : Reduced::kDropAxes));
    };
    module.def(name, function, "x"_a, "axes"_a = nb::none(), nb::kw_only(), "keep_axes"_a = false,
               "Over the given axes, or all.");
  }
  module.def("cumsum", crossing(cumsum), "x"_a, "axis"_a, nb::kw_only(), "reverse"_a = false);
}

PyValue einsum_of(const std::string& equation, const nb::args& operands) {
  PyValues values;
  if (!nb::try_cast(operands, values)) throw nb::type_error("einsum takes an equation and Values");
  const Origin origin = at_callers_line();
  return outward(einsum(equation, inward<Values>(values)));
}

void bind_layers(nb::module_& module) {
  module
      .def("linear", crossing([](Value x, Value weight, std::optional<Value> bias) {
             return bias ? linear(x, weight, *bias) : linear(x, weight);
           }),
           "x"_a, "weight"_a, "bias"_a = nb::none(),
           "[..., inputs] and a weight [outputs, inputs] -> [..., outputs].")
      .def("matmul", crossing(lmc::matmul), "a"_a, "b"_a, "As NumPy's, and the same as a @ b.")
      .def("einsum", einsum_of, nb::sig("def einsum(equation: str, *operands: Value) -> Value"),
           "As NumPy's, such as einsum('bhk,hkn->bhn', x, w).")
      .def("embedding", crossing(embedding), "ids"_a, "table"_a)
      .def("dropout", crossing(dropout), "entry"_a, "x"_a, "rate"_a)
      .def("locked_dropout", crossing(locked_dropout), "entry"_a, "x"_a, "rate"_a,
           "Dropout of x [steps, ...], with one mask for all steps.")
      .def("layer_norm", crossing(layer_norm), "x"_a, "gain"_a, "epsilon"_a = 1e-5)
      .def("rms_norm", crossing(rms_norm), "x"_a, "gain"_a, "epsilon"_a = kRmsNormEpsilon)
      .def("relu", crossing(relu), "x"_a)
      .def("silu", crossing(silu), "x"_a)
      .def("gelu", crossing(gelu), "x"_a)
      .def("gelu_tanh", crossing(gelu_tanh), "x"_a, "PyTorch's gelu with approximate='tanh'.")
      .def("clamp", crossing(lmc::clamp), "x"_a, "low"_a = nb::none(), "high"_a = nb::none())
      .def("one_hot", crossing(one_hot), "ids"_a, "classes"_a, "dtype"_a = "f32")
      .def("softplus", crossing(softplus), "x"_a)
      .def("log_sigmoid", crossing(log_sigmoid), "x"_a)
      .def("softmax", crossing(softmax), "logits"_a, "axis"_a = -1)
      .def("log_softmax", crossing(log_softmax), "logits"_a, "axis"_a = -1)
      .def("softmax_cross_entropy", crossing(softmax_cross_entropy), "logits"_a, "targets"_a,
           "[rows..., classes] and ids [rows...] -> each row's loss.")
      .def("argmax", crossing(argmax), "x"_a, "Over the last axis.")
      .def("within_lengths", crossing(within_lengths), "steps"_a, "lengths"_a,
           "Bools [steps, batch], true in the first lengths[row] steps of each row.")
      .def("mask_padding", crossing(mask_padding), "x"_a, "lengths"_a, "filler"_a = 0.0);
}

/// An option's numbers, or one for all axes.
template <class T>
using OneOrList = std::variant<T, std::vector<T>>;

template <class T>
std::vector<T> listed(const OneOrList<T>& given) {
  const T* one = std::get_if<T>(&given);
  return one ? std::vector{*one} : std::get<std::vector<T>>(given);
}

void bind_convolutions(nb::module_& module) {
  using Steps = const OneOrList<int64_t>&;
  using Padding = const OneOrList<PyDim>&;
  const auto define = [&module](const char* name, auto function, auto... last) {
    module.def(name, crossing(function), "x"_a, "weight"_a, "bias"_a = nb::none(), nb::kw_only(),
               "stride"_a = 1, "padding"_a = 0, "dilation"_a = 1, "groups"_a = 1, last...);
  };
  define(
      "convolution",
      [](Value x, Value weight, std::optional<Value> bias, Steps stride, Padding padding,
         Steps dilation, int64_t groups) {
        const ConvolutionOptions options{listed(stride), inward<Shape>(listed(padding)),
                                         listed(dilation), groups};
        return bias ? convolution(x, weight, *bias, options) : convolution(x, weight, options);
      },
      "[batch, inputs, ...] and a weight [outputs, inputs / groups, taps...].");
  define(
      "transposed_convolution",
      [](Value x, Value weight, std::optional<Value> bias, Steps stride, Padding padding,
         Steps dilation, int64_t groups, Steps output_padding) {
        const ConvolutionOptions options{listed(stride), inward<Shape>(listed(padding)),
                                         listed(dilation), groups, listed(output_padding)};
        return bias ? transposed_convolution(x, weight, *bias, options)
                    : transposed_convolution(x, weight, options);
      },
      "output_padding"_a = 0,
      "[batch, inputs, ...] and a weight [inputs, outputs / groups, taps...].");
  module.def("sliding_windows", crossing(sliding_windows), "x"_a, "axis"_a, "size"_a,
             "stride"_a = 1, "dilation"_a = 1, "As PyTorch's unfold.");
}

PoolOptions pool_options(const std::optional<OneOrList<int64_t>>& stride,
                         const OneOrList<PyDim>& padding, const OneOrList<int64_t>& dilation,
                         bool ceil_mode) {
  return {stride ? listed(*stride) : Extents(), inward<Shape>(listed(padding)), listed(dilation),
          ceil_mode};
}

void bind_pools(nb::module_& module) {
  using Stride = const std::optional<OneOrList<int64_t>>&;
  using Padding = const OneOrList<PyDim>&;
  using Dilation = const OneOrList<int64_t>&;
  const auto define = [&module](const char* name, auto function, auto... last) {
    module.def(name, function, "x"_a, "size"_a, nb::kw_only(), "stride"_a = nb::none(),
               "padding"_a = 0, "dilation"_a = 1, "ceil_mode"_a = false, last...,
               "Over the last axes, one for each of size.");
  };
  for (const auto& [name, pool] :
       {std::pair{"max_pool", &max_pool}, {"max_pool_indices", &max_pool_indices}}) {
    define(name, [pool = pool](const PyValue& x, const Extents& size, Stride stride,
                               Padding padding, Dilation dilation, bool ceil_mode) {
      const Origin origin = at_callers_line();
      return outward(pool(x.get(), size, pool_options(stride, padding, dilation, ceil_mode)));
    });
  }
  define(
      "average_pool",
      crossing([](Value x, const Extents& size, Stride stride, Padding padding, Dilation dilation,
                  bool ceil_mode, bool count_include_pad, std::optional<int64_t> divisor) {
        PoolOptions options = pool_options(stride, padding, dilation, ceil_mode);
        options.count_include_pad = count_include_pad;
        options.divisor = divisor;
        return average_pool(x, size, options);
      }),
      "count_include_pad"_a = true, "divisor"_a = nb::none());
}

void bind_training(nb::module_& module) {
  module.def("gradient", crossing(gradient), "loss"_a, "inputs"_a)
      .def("clip_by_global_norm", crossing(clip_by_global_norm), "gradients"_a, "limit"_a)
      .def("clip_by_norm", crossing(clip_by_norm), "gradients"_a, "limit"_a)
      .def("clip_by_value", crossing(clip_by_value), "gradients"_a, "limit"_a);

  const auto define = [&module](const char* name, auto optimizer, auto... options) {
    module.def(name, crossing(optimizer), "entry"_a, "parameters"_a, "gradients"_a,
               "learning_rate"_a, nb::kw_only(), options...,
               "Updates the parameters by PyTorch's rule, and returns what they will be.");
  };
  constexpr SgdOptions kSgd;
  define(
      "sgd",
      [](EntryPoint& entry, const Values& parameters, const Values& gradients, Operand rate,
         double momentum, bool nesterov, double decay) {
        return sgd(entry, parameters, gradients, rate, {momentum, nesterov, decay});
      },
      "momentum"_a = kSgd.momentum, "nesterov"_a = kSgd.nesterov,
      "weight_decay"_a = kSgd.weight_decay);
  constexpr RmsPropOptions kRmsProp;
  define(
      "rmsprop",
      [](EntryPoint& entry, const Values& parameters, const Values& gradients, Operand rate,
         double smoothing, double epsilon, double momentum, double decay) {
        return rmsprop(entry, parameters, gradients, rate, {smoothing, epsilon, momentum, decay});
      },
      "smoothing"_a = kRmsProp.smoothing, "epsilon"_a = kRmsProp.epsilon,
      "momentum"_a = kRmsProp.momentum, "weight_decay"_a = kRmsProp.weight_decay);
  constexpr AdamOptions kAdam;
  define(
      "adam",
      [](EntryPoint& entry, const Values& parameters, const Values& gradients, Operand rate,
         double beta1, double beta2, double epsilon, double decay, bool decoupled) {
        return adam(entry, parameters, gradients, rate, {beta1, beta2, epsilon, decay, decoupled});
      },
      "beta1"_a = kAdam.beta1, "beta2"_a = kAdam.beta2, "epsilon"_a = kAdam.epsilon,
      "weight_decay"_a = kAdam.weight_decay, "decoupled"_a = kAdam.decoupled);
}

}  // namespace

void bind_ops(nb::module_& module) {
  bind_dim(module);
  bind_value(module);
  bind_sources(module);
  bind_elementwise(module);
  bind_movement(module);
  bind_reductions(module);
  bind_layers(module);
  bind_convolutions(module);
  bind_pools(module);
  bind_training(module);
}

}  // namespace lmc::python
