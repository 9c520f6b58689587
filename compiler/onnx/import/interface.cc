#include "compiler/onnx/import/interface.h"

#include <algorithm>
#include <set>

#include "compiler/analysis/verify.h"
#include "compiler/ir/division.h"
#include "compiler/ir/names.h"
#include "compiler/onnx/element_types.h"
#include "compiler/onnx/import/safe_names.h"
#include "compiler/ops/ops.h"
#include "support/error.h"

namespace lmc::onnx {
namespace {

using Axis = proto::TensorShapeProto::Dimension;
using Declared = proto::ValueInfoProto;

bool is_fixed(const Axis& axis) { return axis.has_dim_value() && axis.dim_value() >= 0; }
bool has_name(const Axis& axis) { return !axis.dim_param().empty() && axis.dim_param() != "?"; }

/// Older exporters list the initializers among the inputs.
std::vector<const Declared*> fed_inputs(const proto::GraphProto& graph) {
  std::set<std::string_view> initializers;
  for (const proto::TensorProto& tensor : graph.initializer()) initializers.insert(tensor.name());
  std::vector<const Declared*> inputs;
  for (const Declared& input : graph.input()) {
    if (!initializers.contains(input.name())) inputs.push_back(&input);
  }
  return inputs;
}

const Declared& find_declared(const std::vector<const Declared*>& all, std::string_view kind,
                              const std::string& name, std::string_view option) {
  std::vector<std::string> names;
  for (const Declared* each : all) {
    if (each->name() == name) return *each;
    names.push_back(quote(each->name()));
  }
  throw Error("{} names {}, but its {}s are {}", option, quote(name), kind,
              names.empty() ? "none" : join(names, ", "));
}

Value constant_input(const std::vector<Number>& numbers, const Type& type,
                     const std::optional<SmallIntegers>& small) {
  for (const Number& number : numbers) {
    const double above = small ? number.nearest() - static_cast<double>(small->lowest) : 0;
    const bool fits = !small || (above >= 0 && above < static_cast<double>(small->count));
    if (fits && can_hold(type.dtype, number)) continue;
    throw Error("its element type cannot hold {}, which --const gives", number.nearest());
  }
  if (numbers.size() == 1) return constant(numbers.front(), type);
  if (type.elements() == std::ssize(numbers)) return constant_array(numbers, type);
  throw Error("it is {}, but --const gives {}", type, counted(std::ssize(numbers), "number"));
}

/// An axis that the graph ties to no input's holds one stream.
void size_unfed(Recorder& recorder, const Type& input) {
  std::set<std::string> fed;
  for (const Value input : recorder.forward().body.arguments()) {
    for (const Dim& extent : input.shape()) fed.merge(dimensions_in(extent));
  }
  const auto is_fed = [&fed](const std::string& name) { return fed.contains(name); };
  for (const Dim& extent : input.shape) {
    if (std::ranges::none_of(dimensions_in(extent), is_fed)) recorder.dimensions().unify(extent, 1);
  }
}

void store_state(Recorder& recorder, const std::string& input, Value current,
                 const std::string& output, Value next) {
  for (int64_t axis = 0; axis < current.rank() && current.rank() == next.rank(); ++axis) {
    recorder.dimensions().unify(current.shape()[axis], next.shape()[axis]);
  }
  if (current.type() != next.type()) {
    throw Error("the input {} is {} and the output {} is {}, so they cannot be one state",
                quote(input), current.type(), quote(output), next.type());
  }
  store(recorder.public_name(input), next);
}

}  // namespace

Interface::Interface(const proto::GraphProto& graph, const ImportOptions& options)
    : graph_(graph), options_(options), inputs_(fed_inputs(graph)) {
  const std::vector<const Declared*> outputs(graph.output().pointer_begin(),
                                             graph.output().pointer_end());
  for (const auto& [name, numbers] : options.constants) {
    find_declared(inputs_, "input", name, "--const");
    if (options.states.contains(name)) throw Error("--const and --state both name {}", quote(name));
  }
  for (const auto& [input, output] : options.states) {
    find_declared(outputs, "output", output, "--state OUTPUT=INPUT");
    find_declared(inputs_, "input", input, "--state OUTPUT=INPUT");
  }
  for (const auto& [name, extents] : options.shapes) {
    fix_shape(find_declared(inputs_, "input", name, "--shape"), extents);
  }
  std::ranges::stable_partition(inputs_, [&options](const Declared* input) {
    return !options.states.contains(input->name()) && !options.constants.contains(input->name());
  });
}

void Interface::fix_shape(const Declared& input, const Extents& extents) {
  if (!input.type().tensor_type().has_shape()) return;
  const auto& axes = input.type().tensor_type().shape().dim();
  if (axes.size() != std::ssize(extents)) {
    throw Error("--shape gives {} {}, but it has {}", quote(input.name()),
                counted(std::ssize(extents), "extent"), axes.size());
  }
  for (int i = 0; i < axes.size(); ++i) {
    if (is_fixed(axes[i]) && axes[i].dim_value() != extents[i]) {
      throw Error("--shape gives axis {} of {} the extent {}, but the file fixes it at {}", i,
                  quote(input.name()), extents[i], axes[i].dim_value());
    }
    if (has_name(axes[i])) fixed_axes_.emplace(axes[i].dim_param(), extents[i]);
  }
}

void Interface::record(Scope& scope, const std::string& batch) const {
  Recorder& recorder = scope.context().recorder;
  claim_names(recorder);
  for (const Declared* input : inputs_) {
    scope.define(input->name(), record_input(recorder, *input, batch));
  }
  const Tensors outputs = scope.record(graph_);

  std::map<std::string, std::string> unstored = options_.states;
  for (int i = 0; i < graph_.output_size(); ++i) {
    const std::string& name = graph_.output(i).name();
    const Value value = recorder.value_of(outputs[i]);
    bool is_state = false;
    for (const auto& [input, output] : options_.states) {
      if (output != name) continue;
      is_state = true;
      if (unstored.erase(input) > 0)
        store_state(recorder, input, scope.find(input).value, name, value);
    }
    if (is_state) continue;
    recorder.forward().output_names.push_back(recorder.public_name(name));
    recorder.forward().body.yields.push_back(value);
    if (outputs[i].small) recorder.note_widened(name);
  }
  for (const auto& [input, output] : options_.states) size_unfed(recorder, scope.find(input).type);
  for (const auto& [input, numbers] : options_.constants) {
    size_unfed(recorder, scope.find(input).type);
  }
}

// These come first, so that no other name takes theirs, and the sound ones first of all.
void Interface::claim_names(Recorder& recorder) const {
  for (const bool is_sound : {true, false}) {
    const auto claim = [&](const std::string& name) {
      if (is_valid_name(name) == is_sound) recorder.public_name(name);
    };
    for (const Declared* input : inputs_) claim(input->name());
    for (const Declared& output : graph_.output()) claim(output.name());
  }
}

Type Interface::type_of(Recorder& recorder, const Declared& input, const std::string& batch) const {
  if (!input.type().has_tensor_type()) throw Error("only tensors are supported");
  const proto::TypeProto::Tensor& declared = input.type().tensor_type();
  Type type{to_dtype(declared.elem_type()), {}};
  if (const auto given = options_.shapes.find(input.name()); given != options_.shapes.end()) {
    return {type.dtype, to_shape(given->second)};
  }
  if (!declared.has_shape()) {
    throw Error("it has no shape, and lmc needs at least its rank: give one with --shape");
  }
  if (declared.shape().dim_size() > kMaxRank) throw Error("it has more than {} axes", kMaxRank);
  for (const Axis& axis : declared.shape().dim()) {
    const std::string name = has_name(axis)
                                 ? axis.dim_param()
                                 : strf("{}_{}", recorder.public_name(input.name()), type.rank());
    if (is_fixed(axis)) {
      type.shape.emplace_back(axis.dim_value());
    } else if (has_name(axis) && fixed_axes_.contains(name)) {
      type.shape.emplace_back(fixed_axes_.at(name));
    } else {
      type.shape.push_back(
          recorder.dimensions().of_input(to_identifier(name) == batch ? kBatch : name));
    }
  }
  return type;
}

Tensor Interface::record_input(Recorder& recorder, const Declared& input,
                               const std::string& batch) const try {
  const std::string name = recorder.public_name(input.name());
  const Type type = type_of(recorder, input, batch);
  const std::optional<SmallIntegers> small = small_integers(input.type().tensor_type().elem_type());
  if (const auto given = options_.constants.find(input.name()); given != options_.constants.end()) {
    return {constant_input(given->second, type, small), small};
  }
  if (small) recorder.note_widened(input.name());
  if (options_.states.contains(input.name())) return {recorder.state(name, type), small};
  return {recorder.forward().body.add_argument(type, name), small};
} catch (const Error& flaw) {
  throw Error("the input {}: {}", quote(input.name()), flaw.what());
}

}  // namespace lmc::onnx
