#include "compiler/backends/tiled_matmul.h"

#include <algorithm>

#include "compiler/backends/source_writer.h"

namespace lmc {
namespace {

using Operand = TiledMatmul::Operand;
using enum TiledMatmul::Panels;

constexpr int64_t kPanel = 16;

Operand operand_of(const Matrix& matrix) {
  const int64_t pitch = matrix.pitch.extent();
  return {matrix.start, matrix.transposed ? 1 : pitch, matrix.transposed ? pitch : 1,
          matrix.batch_stride.extent()};
}

Operand transposed(const Operand& x) { return {x.start, x.column, x.row, x.batch}; }

TiledMatmul::Panels panels_of(const TiledMatmul& x, const Program& program) {
  if (x.dtype != DType::kF32) return kInPlace;
  const bool stays =
      std::ranges::all_of(x.b.start.loop_strides, [](const Dim& d) { return d == 0; });
  const BufferId buffer = x.b.start.buffer;
  const bool is_fixed = stays && program.memory.buffers[buffer].section == Section::kWeights;
  if (is_fixed && std::ranges::count(program.tensors, buffer, &Tensor::buffer) > 0) return kWeights;
  if (x.b.column == 1 && x.n % kPanel == 0) return kInPlace;
  return is_fixed ? kDerived : kPacked;
}

/// In operations on a row of a panel. Elements that are not neighbours move one at a time.
int64_t work_of(const TiledMatmul& x) {
  const int64_t panels = ceil_div(x.n, kPanel);
  const auto moves = [&](const Operand& matrix) { return matrix.column == 1 ? panels : x.n; };
  const bool packs = x.panels == kPacked && !x.b_is_invariant;
  return x.m * x.k * panels + 2 * (x.m * moves(x.c) + (packs ? x.k * moves(x.b) : 0));
}

}  // namespace

TiledMatmul TiledMatmul::of(const Product& product, const Program& program) {
  TiledMatmul plain{.m = product.m.extent(),
                    .n = product.n.extent(),
                    .k = product.k.extent(),
                    .batch = product.batch.extent(),
                    .a = operand_of(product.a),
                    .b = operand_of(product.b),
                    .c = operand_of(product.c),
                    .dtype = product.c.dtype,
                    .b_is_invariant = product.b_is_invariant};
  TiledMatmul turned = plain;
  std::swap(turned.m, turned.n);
  turned.a = transposed(plain.b);
  turned.b = transposed(plain.a);
  turned.c = transposed(plain.c);
  turned.b_is_invariant = false;
  for (TiledMatmul* form : {&plain, &turned}) form->panels = panels_of(*form, program);
  return work_of(turned) < work_of(plain) ? turned : plain;
}

int64_t TiledMatmul::packed_size() const { return k * round_up(n, kPanel); }

std::vector<int64_t> TiledMatmul::packed_positions() const {
  std::vector<int64_t> positions;
  for (int64_t matrix = 0; matrix < packed_count(); ++matrix) {
    const int64_t start = b.start.offset.extent() / byte_size(dtype) + matrix * b.batch;
    for (int64_t i = 0; i < packed_size(); ++i) {
      const int64_t row = i / kPanel % k;
      const int64_t column = i / kPanel / k * kPanel + i % kPanel;
      positions.push_back(column < n ? start + row * b.row + column * b.column : -1);
    }
  }
  return positions;
}

std::string TiledMatmul::multiplying_function() const {
  SourceWriter out;
  if (dtype == DType::kF32) {
    const bool is_packed = panels != kInPlace;
    out.open("(const float* a, const float* b, float* c)");
    out.line("multiply({}, {}, a, b, c, {}, {}, {}, {}, {}, {}, {});", m, n, k, a.row, a.column,
             is_packed ? kPanel : b.row, is_packed ? k * kPanel : kPanel, c.row, c.column);
  } else {
    out.open("(const double* a, const double* b, double* c)");
    out.open("for (ptrdiff_t i = 0; i < {}; ++i) for (ptrdiff_t j = 0; j < {}; ++j)", m, n);
    out.line("double sum = 0;");
    out.line("for (ptrdiff_t l = 0; l < {}; ++l) sum += a[i * {} + l * {}] * b[l * {} + j * {}];",
             k, a.row, a.column, b.row, b.column);
    out.line("c[i * {} + j * {}] = sum;", c.row, c.column);
    out.close();
  }
  out.close();
  return out.text();
}

std::string TiledMatmul::packing_function() const {
  return strf("(const float* b, float* panels) {{\n  pack({}, {}, b, {}, {}, panels);\n}}\n", n, k,
              b.row, b.column);
}

}  // namespace lmc
