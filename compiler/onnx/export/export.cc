#include "compiler/onnx/export.h"

#include <algorithm>
#include <limits>

#include "compiler/ir/division.h"
#include "compiler/onnx/export/prepare.h"
#include "compiler/onnx/export/region_writer.h"
#include "support/arithmetic.h"
#include "support/error.h"

namespace lmc::onnx {
namespace {

// ONNX 1.12.
constexpr int64_t kIrVersion = 8;
constexpr int64_t kOpset = 17;

/// Smaller tensors stay in the model, where tools that infer shapes look for them.
constexpr size_t kLeastExternal = 1024;
/// So that a reader can map each tensor.
constexpr int64_t kPageBytes = 4096;

Function* find_function(Module& module, const std::string& name) {
  const auto found = std::ranges::find(module.functions, name, &Function::name);
  return found == module.functions.end() ? nullptr : &*found;
}

/// Checks the weights, and returns the dimensions that their shapes fix.
std::set<std::string> dimensions_of_parameters(const Module& module, const Weights& weights) {
  std::set<std::string> dimensions;
  for (const Global& global : module.globals) {
    if (global.kind != Global::Kind::kParameter) continue;
    Type type = global.type;
    for (Dim& dim : type.shape) {
      dimensions.merge(dimensions_in(dim));
      dim = dim.evaluate(module.dimensions);
    }
    const auto data = weights.find(global.name);
    if (data == weights.end() || data->second.type() != type ||
        std::ssize(data->second.bytes) != type.bytes()) {
      throw Error("the weights lack '{}' as {}", global.name, type);
    }
  }
  return dimensions;
}

/// Computes in the graph the dimensions that ENTRY.dimensions gives.
void write_dimensions(const Function& function, const Function& entry,
                      RegionWriter::Context& context) {
  for (const Value argument : function.body.arguments()) {
    const auto input = std::ranges::find(entry.body.arguments(), argument.name(), &Value::name);
    if (input == entry.body.arguments().end()) {
      throw Error("@{} takes '{}', which is no input of it", function.name, argument.name());
    }
    context.names[argument] = context.names.at(*input);
  }
  GraphWriter& graph = context.model;
  RegionWriter(graph, context).write(function.body);
  for (size_t i = 0; i < function.output_names.size(); ++i) {
    const Value extent = function.body.yields[i];
    if (extent.dtype() == DType::kBool) continue;
    const std::string scalar = graph.cast(context.names.at(extent), DType::kI64);
    context.extents.define(function.output_names[i],
                           graph.add("Unsqueeze", {scalar, graph.list({0})}));
  }
}

void write_graph(proto::GraphProto& graph, Module& module, const Weights& weights,
                 const ExportOptions& options) {
  const Function& entry = module.function(options.entry);
  if (entry.output_names.empty()) throw Error("it has no output");
  std::set<std::string> fixed = dimensions_of_parameters(module, weights);
  fixed.insert(options.fixed.begin(), options.fixed.end());

  graph.set_name(entry.name);
  UniqueNames names;
  GraphWriter writer(graph, names);
  ExtentWriter extents(writer, module.dimensions, fixed);
  RegionWriter::Context context{writer, extents, weights};
  for (const Value input : entry.body.arguments()) context.names[input] = names.claim(input.name());
  Names outputs;
  for (const std::string& name : entry.output_names) outputs.push_back(names.claim(name));

  for (const Value input : entry.body.arguments()) extents.find_in(input.name(), input.shape());
  if (Function* sizes = find_function(module, entry.name + ".dimensions")) {
    prepare_for_export(*sizes, module, /*exposes_state=*/false);
    write_dimensions(*sizes, entry, context);
  }
  for (const Value input : entry.body.arguments()) {
    extents.describe(*graph.add_input(), input.name(), input.type());
  }
  RegionWriter body(writer, context);
  body.write(entry.body);
  for (size_t i = 0; i < outputs.size(); ++i) body.add_output(outputs[i], entry.body.yields[i]);
  writer.prune();
}

void set_entry(proto::StringStringEntryProto& entry, const std::string& key,
               const std::string& value) {
  entry.set_key(key);
  entry.set_value(value);
}

/// Returns the content of the file.
std::string move_weights_out(proto::GraphProto& graph, const std::string& file) {
  std::string data;
  for (proto::TensorProto& tensor : *graph.mutable_initializer()) {
    if (tensor.raw_data().size() < kLeastExternal) continue;
    data.resize(round_up(std::ssize(data), kPageBytes));
    tensor.set_data_location(proto::TensorProto::EXTERNAL);
    set_entry(*tensor.add_external_data(), "location", file);
    set_entry(*tensor.add_external_data(), "offset", std::to_string(data.size()));
    set_entry(*tensor.add_external_data(), "length", std::to_string(tensor.raw_data().size()));
    data += tensor.raw_data();
    tensor.clear_raw_data();
  }
  return data;
}

}  // namespace

Exported export_model(Module module, const Weights& weights, const ExportOptions& options) try {
  module.function(options.entry);  // refuses an unknown one
  const bool has_state =
      prepare_for_export(*find_function(module, options.entry), module, options.exposes_state);

  proto::ModelProto model;
  model.set_ir_version(kIrVersion);
  model.set_producer_name("lmc");
  model.add_opset_import()->set_version(kOpset);
  for (const auto& [key, value] : module.properties) {
    set_entry(*model.add_metadata_props(), "lmc." + key, value);
  }
  write_graph(*model.mutable_graph(), module, weights, options);

  Exported exported{.drops_state = has_state && !options.exposes_state};
  if (!options.data_file.empty()) {
    exported.data = move_weights_out(*model.mutable_graph(), options.data_file);
  }
  if (model.ByteSizeLong() > size_t{std::numeric_limits<int>::max()}) {
    throw Error("it is over protobuf's limit of 2 GiB, so its weights must be external data");
  }
  exported.model = model.SerializeAsString();
  return exported;
} catch (const Error& flaw) {
  throw Error("cannot export @{}: {}", options.entry, flaw.what());
}

}  // namespace lmc::onnx
