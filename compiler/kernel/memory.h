#pragma once

#include <optional>
#include <string>
#include <vector>

#include "compiler/kernel/formula.h"
#include "support/arithmetic.h"

namespace lmc {

/// As in schema/plan.fbs.
enum class Section { kWeights, kState, kScratch, kSaved, kExternal };

using BufferId = int;

struct Buffer {
  std::string name;
  Section section;
  Formula size;
  int64_t bytes;  ///< its size at the bounds
  /// It holds a `pad`, whose zeros are there at the start and never written.
  bool is_padded = false;
  bool needs_zeros = is_padded;
  int64_t offset = 0;  ///< within its section, once the arena is planned
  /// An output that may lie in the same memory, as the last command to read this one writes it.
  std::optional<BufferId> heir;
};

/// A pointer that the runtime works out and hands to a kernel or a library.
struct Address {
  BufferId buffer = -1;
  Dim offset;          ///< bytes
  Shape loop_strides;  ///< bytes for each iteration of the enclosing loops, outermost first

  /// Whether it is always a multiple of 16 bytes.
  bool is_aligned() const;

  friend bool operator==(const Address&, const Address&) = default;
};

/// A tensor in memory. Its offset and strides count elements.
struct View {
  Address base;
  DType dtype = DType::kF32;
  Dim offset;
  Shape extents;
  Shape strides;

  static View dense(BufferId buffer, const Type& type);

  bool is_dense() const;
  /// The address of the first element.
  Address start() const;

  View sliced(size_t axis, const Dim& start, const Dim& size) const;
  View transposed(const Axes& permutation) const;
  View broadcast(const Shape& to) const;
  /// Nothing if no strides give that shape.
  std::optional<View> reshaped(const Shape& to) const;
  /// The slice of the first axis that the loop at `depth` is at.
  View at_iteration(size_t depth, bool reverse) const;
};

/// A matrix in the forms that BLAS takes.
struct Matrix {
  Address start;
  DType dtype;
  Dim pitch;
  bool transposed;
  Dim batch_stride;

  /// The view with its leading axes merged, if that is row- or column-major.
  static std::optional<Matrix> of(const View& view);
  /// The same for each slice of its first axis.
  static std::optional<Matrix> batch_of(View view);
};

/// Every buffer of a plan, and the faults that its kernels can report.
struct Memory {
  std::vector<Buffer> buffers;
  std::vector<std::string> faults;

  static constexpr BufferId kFaultBuffer = 0;

  Memory();
  View allocate(std::string name, const Type& type, Section section, bool is_padded = false);
  BufferId reserve(std::string name, const Formula& bytes, Section section, bool is_padded = false);
  /// The code that a kernel reports to give this message; "{}" in it stands for a value.
  int fault_code(const std::string& message);
};

int64_t product(const Extents& extents);
Dim product(const Shape& extents);
Shape row_major_strides(const Shape& extents);

/// Runs of axes that hold the same elements before and after a reshape, such as [6,4] and [2,3,4]:
/// {0,1} with {0,2}, then {1,2} with {2,3}. Each run is [begin, end).
struct ReshapedAxes {
  size_t from_begin, from_end, to_begin, to_end;
};
std::vector<ReshapedAxes> match_reshaped_axes(const Shape& from, const Shape& to);

}  // namespace lmc
