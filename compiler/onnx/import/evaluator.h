#pragma once

#include <optional>
#include <unordered_map>

#include "compiler/onnx/import/element.h"
#include "compiler/onnx/tensor_data.h"

namespace lmc::onnx {

/// Whether it is a scalar or a short list, of integers or bools.
bool may_decide_shapes(const Type& type);

/// Computes those recorded values that follow from constants, shapes, and the inputs that
/// `may_decide_shapes`.
///
/// It works on the IR, so constants fold through every operator and no operator has code for that.
/// It computes only what it is asked for, and gives up on large tensors. No value that it has seen
/// may be erased while it is in use.
class Evaluator {
 public:
  explicit Evaluator(const Weights& weights) : weights_(weights) {}

  /// In row-major order. Null if only running tells.
  const Elements* elements(Value value);
  /// The same, if they are all whole numbers.
  std::optional<Integers> integers(Value value);
  /// The same for a value of one element.
  std::optional<Integer> integer(Value value);

  struct Offset {
    Value base;  ///< empty if nothing is unknown
    Integer by;
  };
  /// A whole number as the sum of a value that only running tells, and one that is known.
  Offset as_offset(Value value);

 private:
  bool is_foldable(Value value);
  /// For the nodes' results. The nodes' inputs are settled.
  void settle(const Node& node);
  std::optional<Elements> compute(const Node& node);
  std::optional<std::vector<Elements>> compute_scan(const Node& node);
  const Elements* find(Value value) const;
  /// False if the import cannot afford to compute so many more elements.
  bool spend(const Dim& elements);

  const Weights& weights_;
  std::unordered_map<Value, bool> foldable_;
  std::unordered_map<Value, std::optional<Elements>> settled_;
  int64_t spent_ = 0;
  int open_scans_ = 0;
};

}  // namespace lmc::onnx
