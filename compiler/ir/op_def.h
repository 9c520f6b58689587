#pragma once

#include <array>
#include <span>
#include <string_view>
#include <vector>

#include "compiler/ir/axis_map.h"
#include "compiler/ir/graph.h"

namespace lmc {

/// How the back ends define NAME_, the function of floats that an op's `scalar` calls. A body is
/// C++ in x, and in y if there are two operands. It may call any other such function.
struct DeviceFunction {
  /// Its name in the math libraries of C and CUDA, such as "exp".
  std::string_view library = {};
  /// A body for any float type, if C's library lacks the function. CUDA's may still have it.
  std::string_view formula = {};
  /// A body for f32 on the CPU. It has no branch and no library call, so that loops vectorise.
  std::string_view cpu_f32 = {};
  /// A body for f32 on a GPU, if the others would branch there. Calls could then not overlap.
  std::string_view cuda_f32 = {};
  /// A body for f32 on a GPU under precision bf16, where products round far more coarsely.
  std::string_view cuda_fast = {};

  bool is_defined() const { return !library.empty() || !formula.empty(); }
};

struct Runs;

/// How an op's result comes about, which decides what fusion does with it.
enum class OpKind {
  kFormula,      ///< each element by itself: elementwise ops, and those with no operand
  kView,         ///< some of its operand's elements, at other strides
  kJoin,         ///< its operands side by side, or beside zeros
  kLookup,       ///< elements of its first operand, at indices from its second
  kReduction,    ///< see OpDef::reduction
  kContraction,  ///< a library's matmul
  kCommand,      ///< a kernel, a loop or a library call of its own
};

/// Where an op is linear, if its `control` operand stays fixed.
enum class Linear {
  kNowhere,
  kInAll,    ///< in its operands together, as a sum is
  kInEach,   ///< in any one, as a product is
  kInFirst,  ///< as a quotient is
};

/// How a reduction folds its elements.
struct Reduction {
  const OpDef* combine = nullptr;
  double identity = 0;
};

/// All that the compiler knows about an op. Constructing a RegisteredOp makes it known by name.
struct OpDef {
  std::string_view name;
  /// If not empty, what a node with no attributes is called instead.
  std::string_view plain_name = {};
  OpKind kind = OpKind::kFormula;
  /// Whether only passes may make it, so that a model cannot hold it.
  bool is_internal = false;
  /// The operands' names, if the op is a function of one or two that `elementwise` can record.
  /// Python binds each such op.
  std::array<const char*, 2> operands = {};

  /// The result types. Throws Error, in the user's names, for operands that do not fit. Ops whose
  /// type does not follow from their operands (constant, cast, reshape, ...) check the type that
  /// the node's result already has, and return it.
  std::vector<Type> (*infer)(const Node& node) = nullptr;

  /// The gradient of each operand, given those of the results. A null Value stands for zero on
  /// either side, and some result has a gradient. Null for an op that no gradient flows through.
  Values (*gradient)(const Node& node, const Values& result_gradients) = nullptr;

  /// Ask `axis_map`, which knows the answer for an elementwise op.
  AxisMap (*axes)(const Node& node, size_t operand) = nullptr;
  /// Many runs of a node as one op: see ops/runs.h. An elementwise op needs no rule.
  Value (*run_all)(const Runs& runs) = nullptr;

  Linear linear = Linear::kNowhere;
  /// The operand that only chooses among the others' elements: a condition, or indices.
  std::optional<size_t> control = {};
  Reduction reduction = {};

  /// For an elementwise op, whose operands all have its shape: one element as a C++ expression,
  /// with {0}, {1}, ... for the operands. It may call any op's `function`, and those of
  /// backends/device/common.inl. The emitter converts it to the result type.
  std::string_view scalar = {};
  /// What takes its place for integers, if `scalar` could overflow, which C++ leaves undefined.
  std::string_view wrapping = {};

  /// The same on constants.
  double (*fold)(std::span<const double> operands) = nullptr;

  /// Whether the result lies between -1 and 1 for any operands but NaN.
  bool is_bounded = false;

  /// The ONNX operator that is this op, for import and export.
  std::string_view onnx = {};
  /// Where ONNX has none: the same value from other ops.
  Value (*expand)(const Node& node) = nullptr;

  DeviceFunction function = {};

  /// How many `operands` are named.
  size_t arity() const { return operands[1] ? 2 : operands[0] ? 1 : 0; }
  bool is_elementwise() const { return !scalar.empty(); }
  std::string formula(DType result) const {
    return std::string(is_float(result) || wrapping.empty() ? scalar : wrapping);
  }
};

struct RegisteredOp : OpDef {
  explicit RegisteredOp(const OpDef& definition);
};

/// Null if there is none.
const OpDef* find_op(std::string_view name);
std::vector<const OpDef*> all_ops();

}  // namespace lmc
