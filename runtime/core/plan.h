#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

#include "lmc/runtime.h"
#include "support/shard.h"

// schema/plan.fbs, which documents the fields, as the devices see it: every index and range has
// been checked, and every address is an offset from a base.
namespace lmc::runtime {

enum class DeviceKind { kCpu, kCuda };
enum class Precision { kF64, kF32, kTF32, kBF16, kInt8, kF16 };
enum class Fill { kConstant, kUniform, kNormal, kSeed };
enum class StockCell { kLstm, kGru };
enum class Exchange { kSum, kGather };

/// The alignment of the arena and of each buffer in it.
inline constexpr int64_t kBufferAlignment = 256;
/// That of a stateless call's inputs and outputs.
inline constexpr int64_t kTensorAlignment = 16;
inline constexpr size_t kMaxLoopDepth = 16;

/// The iteration of each enclosing loop, outermost first.
using Iterations = std::span<const int64_t>;

struct Range {
  int64_t offset = 0;
  int64_t bytes = 0;
};

/// What an offset counts from. An instance has the first two, and a stateless call the others: its
/// tensors and its fault buffer are `kFirstExternal` plus their buffer's number. `kZero` makes a
/// kernel's argument of a plain number.
enum Base : uint32_t { kArena, kWeights, kWorkspace, kSaved, kZero, kFirstExternal };
/// The address of each.
using Bases = std::span<const uintptr_t>;

struct View {
  int64_t offset = 0;
  std::vector<int64_t> loop_strides;
  uint32_t buffer = 0;  ///< that the plan names
  uint32_t base = kArena;

  int64_t at(Iterations iterations) const {
    int64_t result = offset;
    for (size_t i = 0; i < loop_strides.size(); ++i) result += iterations[i] * loop_strides[i];
    return result;
  }

  uintptr_t address(Bases bases, Iterations iterations) const {
    return bases[base] + at(iterations);
  }
};

struct Kernel {
  size_t binary;
  std::string symbol;
  int64_t blocks;
  uint32_t threads;
  uint32_t shared_bytes;
  uint32_t cluster;
  bool co_resident;
};

struct CudnnLayer {
  StockCell cell;
  lmc_dtype dtype;
  int64_t steps;
  int64_t batch;
  int64_t inputs;
  int64_t hidden;
  bool training;

  int gates() const { return cell == StockCell::kLstm ? 4 : 3; }
};

struct Launch {
  size_t kernel;
  bool starts_early;
  std::vector<View> arguments;
  std::vector<Launch> variants;
  int64_t row_alignment;
  int64_t blocks;  ///< its kernel's, for the dimensions that the plan was read with
};

struct Matrix {
  View view;
  lmc_dtype dtype;
  int64_t rows;  ///< as stored, like `columns`
  int64_t columns;
  int64_t pitch;
  bool transposed;
  int64_t batch_stride = 0;  ///< in elements
};

/// The elements from its first to its last.
inline int64_t span_of(const Matrix& matrix) {
  return (matrix.rows - 1) * matrix.pitch + matrix.columns;
}

struct Epilogue {
  Launch launch;
  int64_t segments;
  bool writes_a;
};

struct Product {
  int64_t m;
  int64_t n;
  int64_t k;
  Matrix a;
  Matrix b;
  Matrix c;
  bool b_is_invariant;
  uint32_t algorithm;
  bool is_quantized;
  std::optional<Epilogue> epilogue;
  /// b is the same in every run of its entry, until a parameter changes.
  bool b_is_constant;
  int64_t parts = 1;
  int64_t batch = 1;

  int64_t segments() const { return epilogue ? epilogue->segments : 1; }
};

struct CudnnForward {
  size_t layer;
  View x;
  std::vector<View> initial;
  std::vector<View> weights;
  View y;
  std::vector<View> final;
};

struct CudnnBackward {
  size_t layer;
  View x;
  std::vector<View> initial;
  View y;
  View dy;
  std::vector<View> dfinal;
  View dx;
  std::vector<View> dinitial;
  std::vector<View> dweights;
};

enum class ConvolutionPart { kInput, kWeight, kOutput };

/// One that has a single spatial axis has a first one of extent 1 here.
struct ConvolutionForm {
  using Shape = std::array<int, 4>;  ///< with the channels last
  using Pair = std::array<int, 2>;

  ConvolutionPart gives;
  lmc_dtype dtype;
  Shape input, weight, output;
  Pair strides, dilations, padding;

  friend auto operator<=>(const ConvolutionForm&, const ConvolutionForm&) = default;
};

struct Convolution {
  ConvolutionForm form;
  View input, weight, output;
};

struct Transfer {
  View source;
  View target;
  lmc_dtype dtype;
  int64_t count;
};

struct Collective {
  Exchange exchange;
  std::vector<Transfer> transfers;
};

struct Command;

struct Loop {
  int64_t count;
  std::vector<Command> body;
};

struct Command {
  std::string label;
  std::variant<Launch, Product, Loop, CudnnForward, CudnnBackward, Collective, Convolution> action;
  uint32_t lane;
  std::vector<uint32_t> after;
};

/// The size of a layout.
struct Footprint {
  int64_t bytes = 0;
  int64_t cleared_bytes = 0;  ///< at its start
};

struct Entry {
  std::string name;
  std::vector<Command> commands;
  std::vector<uint32_t> inputs;  ///< tensors
  std::vector<uint32_t> outputs;
  std::vector<std::pair<uint32_t, uint32_t>> in_place;  ///< an input and an output
  bool writes_parameters = false;
  Footprint workspace;  ///< in a stateless plan
};

struct Binding {
  View strides;
  uint32_t stand_in;
  std::vector<Command> copy_in;
  std::vector<Command> copy_out;
};

struct Tensor {
  std::string name;
  lmc_role role;
  lmc_dtype dtype;
  std::vector<int64_t> shape;
  int64_t count;
  Range range;
  Fill fill;
  double a;
  double b;
  uint32_t buffer;
  std::optional<Binding> binding;
};

struct Plan {
  std::string name;                         ///< for messages
  std::unique_ptr<const std::string> file;  ///< what the string views below point into

  DeviceKind device;
  std::string architecture;
  Precision precision;
  std::map<std::string, int64_t, std::less<>> dimensions;
  std::map<std::string, std::string, std::less<>> properties;
  std::optional<Shard> shard;
  std::vector<std::string> bounded;  ///< of the dimensions, in the order in which a call gives them

  int64_t arena_bytes = 0;
  int64_t weights_bytes = 0;  ///< the arena's first part, which instances may share
  Range scratch;
  std::optional<Footprint> saved;  ///< if the plan is stateless
  size_t base_count = 0;           ///< of such a plan
  std::vector<Tensor> tensors;
  std::vector<std::string_view> binaries;
  std::vector<Kernel> kernels;
  std::vector<CudnnLayer> cudnn_layers;
  std::vector<Entry> entries;
  Entry refresh;
  int64_t fault_offset = 0;  ///< meaningless if there are no `faults`
  uint32_t fault_base = kArena;
  std::vector<std::string> faults;

  std::string_view flatbuffer;
  std::string_view model;
  std::string_view weights;
  std::string_view vocabulary;

  /// Null if there is none of that name.
  const Tensor* find_tensor(std::string_view tensor_name) const;
  /// These throw Error with the names that exist.
  const Tensor& tensor(std::string_view tensor_name) const;
  const Entry& entry(std::string_view entry_name) const;

  /// The entry points and `refresh`.
  std::vector<const Entry*> all_entries() const;
};

/// Throws Error, naming `name`, if the file is not a plan, is damaged or is not consistent.
/// Its sizes are those at the bounds.
Plan read_plan(std::string file, std::string name);
/// The plan with its sizes for these bounded dimensions. It borrows the file of `plan`.
Plan read_plan_at(const Plan& plan, std::span<const int64_t> dimensions);

/// What a fault buffer holds.
struct Fault {
  int64_t number;  ///< 0 for none
  int64_t value;
};

std::string fault_message(const Plan& plan, Fault fault);

/// "matmul %logits in @train_step"
std::string describe(const Command& command, const Entry& entry);

/// Visits each command once, a loop before its body.
void for_each_command(std::span<const Command> commands,
                      const std::function<void(const Command&)>& visit);

/// Calls `visit(command)` for each launch, product or layer that running `command` comes to, with
/// `iterations` kept up to date.
template <class Visitor>
void unroll(const Command& command, std::vector<int64_t>& iterations, const Visitor& visit) {
  const auto* loop = std::get_if<Loop>(&command.action);
  if (loop == nullptr) return visit(command);
  for (iterations.push_back(0); iterations.back() < loop->count; ++iterations.back()) {
    for (const Command& inner : loop->body) unroll(inner, iterations, visit);
  }
  iterations.pop_back();
}

}  // namespace lmc::runtime
