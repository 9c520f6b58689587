#pragma once

#include <algorithm>
#include <optional>
#include <set>
#include <variant>

#include "compiler/kernel/kernel.h"
#include "compiler/kernel/predecessors.h"
#include "compiler/kernel/recurrence.h"

namespace lmc {

struct Command;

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
  int64_t width() const { return kernel.graph.extent(kernel.parallel.back()); }
};

/// c[m,n] = a[m,k] b[k,n], through a library.
struct Product {
  int64_t m, n, k;
  Matrix a, b, c;
  bool b_is_invariant;
  bool is_quantized;
  std::optional<Epilogue> epilogue;
  int64_t parts = 1;  ///< as in schema/plan.fbs
  int64_t terms = k;  ///< past these, a and b are zeros
};

/// The op `partial_softmax`, of x[m,k] and w[n,k].
struct PartialSoftmax {
  int64_t m, n, k;
  int64_t pitch;  ///< of x and w
  Address x, w, bias, result;
};

struct Loop {
  int64_t count;
  std::vector<Command> body;
};

/// A loop of one product and its epilogue, as one kernel. The product's c never reaches memory.
struct ResidentLoop {
  int64_t count;
  Product product;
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
  using Action = std::variant<Launch, Product, PartialSoftmax, Loop, ResidentLoop, Recurrence,
                              CudnnCall, Collective>;

  std::string label;
  Action action;
  Buffers reads;
  Buffers writes;
  std::string knob;  ///< see CompileOptions::ranks

  /// The same launch for views that are not dense, the quickest first: see strided.h.
  std::vector<Command> variants;
  int64_t row_alignment = 0;  ///< of a variant

  // From the scheduler.
  int lane = 0;
  bool starts_early = false;  ///< its kernel may be launched while earlier commands still run
  std::vector<size_t> after;  ///< commands of other lanes to wait for
  Predecessors follows;

  /// Adds a kernel's arguments to `reads` and `writes`.
  void note_arguments(const std::vector<Argument>& arguments);
};

bool is_collective(const Command& command);
/// Itself, or in its body.
bool has_persistent_scan(const Command& command);

}  // namespace lmc
