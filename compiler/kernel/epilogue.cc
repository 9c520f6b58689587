#include "compiler/kernel/epilogue.h"

#include <algorithm>

namespace lmc {
namespace {

bool reads_own_columns(const Epilogue& epilogue, const Product& product) {
  const Kernel& kernel = epilogue.kernel;
  const ScalarGraph& graph = kernel.graph;
  const int64_t width = epilogue.width();
  if (lmc::product(kernel.extents(kernel.parallel)) != product.m * width) return false;
  return std::ranges::all_of(kernel.live_scalars(), [&](ScalarId id) {
    if (graph[id].kind != Scalar::Kind::kLoad) return true;
    const auto argument = static_cast<int>(graph[id].integer);
    if (graph.arguments()[argument].address.buffer != product.c.start.buffer) return true;
    const std::optional<int64_t> column = own_column(kernel, argument, graph[id].index, product.c);
    return column && *column % width == 0 && *column / width < epilogue.segments;
  });
}

}  // namespace

std::optional<int64_t> own_column(const Kernel& kernel, int argument, const Index& index,
                                  const Matrix& matrix) {
  const Shape extents = kernel.extents(kernel.parallel);
  Index own = Index::of(kernel.parallel.back());
  Dim stride = matrix.pitch;
  for (size_t axis = extents.size() - 1; axis-- > 0;) {
    own = own + Index::of(kernel.parallel[axis]) * stride;
    stride = stride * extents[axis];
  }
  const Address& base = kernel.graph.arguments()[argument].address;
  const Dim bytes = index.constant * byte_size(matrix.dtype) + base.offset - matrix.start.offset;
  if (!bytes.is_static()) return std::nullopt;
  const int64_t column = bytes.extent() / byte_size(matrix.dtype);
  if (base.loop_strides != matrix.start.loop_strides || index.terms != own.terms || column < 0 ||
      !is_surely_at_most(extents.back() + column, matrix.pitch)) {
    return std::nullopt;
  }
  return column;
}

std::optional<Epilogue> as_epilogue(const Command& command, const Product& product) {
  const auto* launch = std::get_if<Launch>(&command.action);
  const auto* kernel = launch ? std::get_if<Kernel>(&launch->parts.at(0)) : nullptr;
  if (product.batch != 1 || !product.n.is_static() || !kernel || !kernel->loops.empty() ||
      kernel->parallel.empty() || !kernel->graph.extent(kernel->parallel.back()).is_static() ||
      !command.reads.contains(product.c.start.buffer) ||
      overlap(command.writes, {product.b.start.buffer, product.c.start.buffer})) {
    return std::nullopt;
  }
  Epilogue epilogue{.kernel = *kernel, .writes_a = command.writes.contains(product.a.start.buffer)};
  epilogue.segments = product.n.extent() / epilogue.width();
  if (!reads_own_columns(epilogue, product)) return std::nullopt;
  return epilogue;
}

}  // namespace lmc
