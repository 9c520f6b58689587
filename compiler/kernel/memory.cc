#include "compiler/kernel/memory.h"

#include <algorithm>
#include <numeric>

namespace lmc {

int64_t product(const Extents& extents) {
  return std::accumulate(extents.begin(), extents.end(), int64_t{1}, std::multiplies<>());
}

Dim product(const Shape& extents) {
  return std::accumulate(extents.begin(), extents.end(), Dim(1), std::multiplies<>());
}

Shape row_major_strides(const Shape& extents) {
  Shape strides(extents.size());
  std::exclusive_scan(extents.rbegin(), extents.rend(), strides.rbegin(), Dim(1),
                      std::multiplies<>());
  return strides;
}

std::vector<ReshapedAxes> match_reshaped_axes(const Shape& from, const Shape& to) {
  std::vector<ReshapedAxes> runs;
  for (size_t i = 0, j = 0; i < from.size() && j < to.size();) {
    ReshapedAxes run{.from_begin = i, .to_begin = j};
    Dim left = from[i++];
    Dim right = to[j++];
    while (left != right) {
      if (j == to.size() || (i < from.size() && left.bound() < right.bound())) {
        left = left * from.at(i++);
      } else {
        right = right * to[j++];
      }
    }
    run.from_end = i;
    run.to_end = j;
    runs.push_back(run);
  }
  return runs;
}

bool Address::is_aligned() const {
  const auto is_multiple = [](const Dim& bytes) { return known_factor(bytes) % 16 == 0; };
  return is_multiple(offset) && std::ranges::all_of(loop_strides, is_multiple);
}

View View::dense(BufferId buffer, const Type& type) {
  return {.base = {.buffer = buffer},
          .dtype = type.dtype,
          .extents = type.shape,
          .strides = row_major_strides(type.shape)};
}

bool View::is_dense() const {
  const Shape expected = row_major_strides(extents);
  for (size_t axis = 0; axis < extents.size(); ++axis) {
    if (extents[axis] != 1 && strides[axis] != expected[axis]) return false;
  }
  return true;
}

Address View::start() const {
  Address address = base;
  address.offset = base.offset + offset * byte_size(dtype);
  return address;
}

View View::sliced(size_t axis, const Dim& start, const Dim& size) const {
  View view = *this;
  view.offset = offset + start * strides.at(axis);
  view.extents.at(axis) = size;
  return view;
}

View View::transposed(const Axes& permutation) const {
  View view = *this;
  for (size_t axis = 0; axis < permutation.size(); ++axis) {
    view.extents[axis] = extents.at(permutation[axis]);
    view.strides[axis] = strides.at(permutation[axis]);
  }
  return view;
}

View View::broadcast(const Shape& to) const {
  View view{base, dtype, offset, to, Shape(to.size())};
  const size_t added = to.size() - extents.size();
  for (size_t axis = 0; axis < extents.size(); ++axis) {
    if (extents[axis] != 1) view.strides[added + axis] = strides[axis];
  }
  return view;
}

std::optional<View> View::reshaped(const Shape& to) const {
  View view{base, dtype, offset, to, row_major_strides(to)};
  if (product(to) == 0) return view;
  for (const ReshapedAxes& run : match_reshaped_axes(extents, to)) {
    // The run's axes must walk memory as one axis would.
    Dim stride = 0;
    Dim elements = 1;
    for (size_t axis = run.from_end; axis-- > run.from_begin;) {
      if (extents[axis] == 1) continue;
      if (elements == 1) stride = strides[axis];
      if (strides[axis] != stride * elements) return std::nullopt;
      elements = elements * extents[axis];
    }
    for (size_t axis = run.to_end; axis-- > run.to_begin;) {
      view.strides[axis] = stride;
      stride = stride * to[axis];
    }
  }
  return view;
}

View View::at_iteration(size_t depth, bool reverse) const {
  View view = *this;
  const Dim step_bytes = strides.front() * byte_size(dtype);
  view.base.loop_strides.resize(depth + 1);
  view.base.loop_strides[depth] = reverse ? step_bytes * -1 : step_bytes;
  if (reverse) view.base.offset = base.offset + (extents.front() - 1) * step_bytes;
  view.extents.erase(view.extents.begin());
  view.strides.erase(view.strides.begin());
  return view;
}

std::optional<Matrix> Matrix::of(const View& view) {
  const Dim columns = view.extents.back();
  const Dim rows = product(Shape{view.extents.begin(), view.extents.end() - 1});
  const std::optional<View> flat = view.reshaped({rows, columns});
  if (!flat) return std::nullopt;
  // The stride of an axis of extent 1 means nothing, so any valid one will do.
  const Dim row_stride = rows == 1 ? columns : flat->strides[0];
  const Dim column_stride = columns == 1 ? 1 : flat->strides[1];
  if (column_stride == 1 && is_surely_at_most(columns, row_stride)) {
    return Matrix{view.start(), view.dtype, row_stride, false};
  }
  if ((row_stride == 1 || rows == 1) && is_surely_at_most(rows, column_stride)) {
    return Matrix{view.start(), view.dtype, column_stride, true};
  }
  return std::nullopt;
}

std::optional<Matrix> Matrix::batch_of(View view) {
  const Dim stride = view.strides.front();
  view.extents.front() = 1;
  std::optional<Matrix> matrix = of(view);
  if (matrix) matrix->batch_stride = stride;
  return matrix;
}

Memory::Memory() { allocate("fault", {DType::kI64, {2}}, Section::kState); }

View Memory::allocate(std::string name, const Type& type, Section section, bool is_padded) {
  require_elements(type.shape, name);
  const Dim bytes = type.elements() * byte_size(type.dtype);
  return View::dense(reserve(std::move(name), bytes, section, is_padded), type);
}

BufferId Memory::reserve(std::string name, const Formula& bytes, Section section, bool is_padded) {
  buffers.push_back({std::move(name), section, bytes, bytes.bound(), is_padded});
  return static_cast<BufferId>(buffers.size()) - 1;
}

int Memory::fault_code(const std::string& message) {
  auto found = std::ranges::find(faults, message);
  if (found == faults.end()) found = faults.insert(found, message);
  return static_cast<int>(found - faults.begin()) + 1;
}

}  // namespace lmc
