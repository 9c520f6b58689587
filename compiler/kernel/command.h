#pragma once

#include <algorithm>
#include <memory>
#include <optional>
#include <set>
#include <variant>

#include "compiler/kernel/kernel.h"
#include "compiler/kernel/kernel_source.h"
#include "compiler/kernel/predecessors.h"
#include "compiler/target/options.h"

namespace lmc {

struct Command;
struct History;

/// Generated kernels that do not depend on each other, and share one launch.
struct Launch {
  using Part = std::variant<Kernel, Scatter>;
  std::vector<Part> parts;
};

const ScalarGraph& graph_of(const Launch::Part& part);

/// As in schema/plan.fbs.
struct Epilogue {
  Kernel kernel;
  int64_t segments;
  bool writes_a;

  /// Of a segment.
  int64_t width() const { return kernel.graph.extent(kernel.parallel.back()).extent(); }
};

/// c[m,n] = a[m,k] b[k,n], through a library.
struct Product {
  Dim m, n, k;
  Matrix a, b, c;
  bool b_is_invariant;
  bool is_quantized;
  std::optional<Epilogue> epilogue;
  int64_t parts = 1;  ///< as in schema/plan.fbs
  Dim terms = k;      ///< past these, a and b are zeros
  Dim batch = 1;
};

/// The op `partial_softmax`, of x[m,k] and w[n,k].
struct PartialSoftmax {
  int64_t m, n, k;
  int64_t pitch;  ///< of x and w
  Address x, w, bias, result;
};

struct Loop {
  Dim count;
  std::vector<Command> body;
  bool has_tasks = false;  ///< each iteration is a task of a local scan, and waits for no other
};

/// A kernel that a scan strategy writes itself.
class OwnKernel {
 public:
  virtual ~OwnKernel() = default;

  virtual double microseconds(const CompileOptions& options) const = 0;
  /// It may add buffers to `memory`, which then count as its command's writes.
  virtual KernelSource write(const History& history, Memory& memory,
                             const CompileOptions& options) const = 0;
};

/// A `cudnn_convolution`. Its views are dense.
struct Convolution {
  const Node* node;
  View input, weight, output;
};

/// A `cudnn_layer` or its gradient, with a view for each operand and each result.
struct CudnnCall {
  const Node* layer;
  bool is_gradient;
  std::vector<View> operands;
  std::vector<View> results;
};

/// An `all_reduce`, whose sources are its targets, or an `all_gather`. The views are dense.
struct Collective {
  bool is_sum;
  std::vector<View> sources;
  std::vector<View> targets;
};

using Buffers = std::set<BufferId>;

template <class T>
bool overlap(const std::set<T>& a, const std::set<T>& b) {
  return std::ranges::any_of(a, [&](const T& item) { return b.contains(item); });
}

/// One thing for the runtime to do.
struct Command {
  using Action = std::variant<Launch, Product, PartialSoftmax, Loop,
                              std::shared_ptr<const OwnKernel>, CudnnCall, Collective, Convolution>;

  std::string label;
  Action action;
  Buffers reads;
  Buffers writes;
  Buffers succeeds;  ///< it waits for every use of these, so that it may have their memory
  std::string knob;  ///< see CompileOptions::ranks

  /// The part of the GPU on which all its blocks must run together, as they wait for each other.
  enum class Claim { kNothing, kWhole, kFirstHalf, kSecondHalf };
  Claim claim = Claim::kNothing;

  /// The same launch for views that are not dense, the quickest first: see strided.h.
  std::vector<Command> variants;
  int64_t row_alignment = 0;  ///< of a variant

  // From the scheduler.
  int lane = 0;
  bool starts_early = false;  ///< its kernel may be launched while earlier commands still run
  std::vector<size_t> after;  ///< commands of other lanes to wait for
  Predecessors follows;

  bool claims_gpu() const { return claim != Claim::kNothing; }
  /// On a GPU. Only good enough to tell a long chain of commands from its side branches.
  double microseconds(const Memory& memory, const CompileOptions& options) const;

  /// Adds a kernel's arguments to `reads` and `writes`.
  void note_arguments(const std::vector<Argument>& arguments);
};

bool is_collective(const Command& command);
/// Whether one reads what the other writes.
bool needs(const Command& later, const Command& earlier);

}  // namespace lmc
