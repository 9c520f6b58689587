#pragma once

#include <functional>
#include <list>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <utility>

#include "compiler/onnx/import.h"
#include "compiler/onnx/import/dimensions.h"
#include "compiler/onnx/import/evaluator.h"
#include "compiler/onnx/import/tensor.h"
#include "compiler/onnx/unique_names.h"

namespace lmc::onnx {

/// The module that an import is making: its names, dimensions, parameters and constants.
class Recorder {
 public:
  explicit Recorder(const Equations& equations);

  Function& forward() { return imported_.module.functions.front(); }
  Dimensions& dimensions() { return dimensions_; }
  Evaluator& evaluator() { return evaluator_; }

  /// The name of an input or an output: its own, if the IR allows that.
  std::string public_name(const std::string& name);
  void note_widened(const std::string& name) { imported_.widened.push_back(public_name(name)); }

  Value value_of(const Tensor& tensor);
  /// The parameter that holds one part of a stored tensor. If it is new, it gets a name like this
  /// one and the data that `make` gives.
  Value parameter(const Tensor::Stored& whole, int64_t part, std::string_view name,
                  const std::function<TensorData()>& make);
  /// Declares a tensor that starts at zero and lasts between calls, and loads it.
  Value state(const std::string& name, const Type& type);
  /// Data that no message of the file holds as a tensor.
  const TensorData& keep(TensorData data) { return kept_.emplace_back(std::move(data)); }

  /// Notes a call of a recurrent layer, and returns how many layers came before that one. Calls
  /// that share their recurrent weights are one layer.
  int64_t add_layer(const Dim& batch, const Tensor& recurrent);
  /// That of the first layer.
  const std::optional<Dim>& batch() const { return batch_; }

  /// Notes that so many ops were recorded, and refuses a model that has grown too large.
  void count_ops(int64_t ops);
  /// Drops all that no output needs, and verifies the rest.
  Imported finish();

 private:
  Value record(const Tensor::Stored& stored);
  Value declare(std::string_view name, TensorData data);

  Imported imported_;
  UniqueNames names_;
  Dimensions dimensions_;
  Evaluator evaluator_{imported_.weights};
  std::map<std::string, std::string> public_names_;
  std::list<TensorData> kept_;
  std::map<const TensorData*, Value> constants_;
  std::map<std::pair<size_t, int64_t>, Value> parameters_;  // by their number and part
  std::set<std::pair<const TensorData*, int64_t>> parts_taken_;
  int64_t copied_bytes_ = 0;
  int64_t ops_ = 0;
  int64_t layers_ = 0;
  std::map<size_t, int64_t> layer_of_parameter_;
  std::optional<Dim> batch_;
};

}  // namespace lmc::onnx
