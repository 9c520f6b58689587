#pragma once

#include <map>
#include <string>

#include "compiler/onnx/import/recorder.h"
#include "compiler/onnx/import/tensor_reader.h"

namespace onnx {
class GraphProto;
class NodeProto;
}  // namespace onnx

namespace lmc::onnx {

/// What all the graphs of one model share.
struct Context {
  int64_t opset;
  const std::map<const std::string*, Tensor>& mentions;  ///< from find_parameters
  TensorReader& tensors;
  Recorder& recorder;
};

/// The names of one graph: the model's own, or one within it, which also sees those outside it.
class Scope {
 public:
  explicit Scope(const Context& context, const Scope* outer = nullptr)
      : context_(context), outer_(outer) {}

  const Context& context() const { return context_; }
  void define(const std::string& name, Tensor tensor);
  /// Takes the model's own string, since two mentions of one initializer may be two parameters.
  const Tensor& find(const std::string& mention) const;

  /// Records a graph whose inputs are defined, and returns its outputs.
  Tensors record(const ::onnx::GraphProto& graph);

 private:
  void record(const ::onnx::NodeProto& node);

  const Context& context_;
  const Scope* outer_;
  std::map<std::string, Tensor> tensors_;
};

}  // namespace lmc::onnx
