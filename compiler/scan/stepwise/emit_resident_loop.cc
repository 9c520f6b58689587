#include "compiler/scan/stepwise/emit_resident_loop.h"

#include <algorithm>
#include <utility>

#include "compiler/backends/cuda/emit_fused.h"
#include "compiler/backends/cuda/hopper/warpgroup.h"
#include "compiler/backends/cuda/vector_writer.h"
#include "compiler/kernel/epilogue.h"

namespace lmc::cuda {
namespace {

constexpr int64_t kMostBlocks = 8;  // in a cluster that any GPU can place
// More would leave the epilogue too few registers.
constexpr int64_t kMostColumns = 256;
constexpr int64_t kPieceTerms = 8;

/// The names are those of device/resident_loop.cuh.
struct Shares {
  int64_t rows;
  int64_t units;
  int64_t blocks;
  int64_t columns;
  int64_t shared_bytes;
};

int64_t terms_of(const Product& product) { return round_up(product.terms.extent(), kPieceTerms); }

bool has_whole_pieces(const Matrix& matrix) {
  return matrix.dtype == DType::kBF16 && matrix.start.is_aligned() &&
         matrix.pitch.extent() % kPieceTerms == 0;
}

ResidentShape shape_of(const Product& product) {
  return {product.m.extent(), terms_of(product), product.epilogue->segments,
          product.epilogue->width()};
}

// As many blocks to a cluster as leave enough clusters for the rows.
std::optional<Shares> share_out(const ResidentShape& shape, const Target& target) {
  for (int64_t most = std::min<int64_t>(kMostBlocks, target.max_cluster_blocks); most > 0; --most) {
    Shares shares{.units = round_up(ceil_div(shape.width, most), kMaxVector)};
    shares.blocks = ceil_div(shape.width, shares.units);
    shares.rows = ceil_div(shape.rows, target.clusters_at_once(shares.blocks));
    shares.columns = round_up(shape.segments * shares.units, 16);
    const int64_t sums_bytes =
        kWarpgroupRows * (round_up(shares.columns, 32) + 8) * byte_size(DType::kF32);
    shares.shared_bytes = kAtomBytes + panel_bytes(shares.columns, shape.terms) +
                          std::max(panel_bytes(kWarpgroupRows, shape.terms), sums_bytes);
    if (shares.rows <= kWarpgroupRows && shares.columns <= kMostColumns &&
        shares.shared_bytes <= target.shared_bytes_per_block) {
      return shares;
    }
  }
  return std::nullopt;
}

class LoopWriter : VectorWriter {
 public:
  LoopWriter(const ResidentLoop& loop, const Shares& shares, const History& history,
             SourceWriter& out)
      : VectorWriter(loop.product.epilogue->kernel, history, out),
        count_(loop.count),
        product_(loop.product),
        shares_(shares) {
    vectorise_last(kernel_.parallel, kMaxVector);
  }

  /// The kernel's body. Returns its arguments.
  std::vector<Address> write() {
    write_instruction(out_, shares_.columns / 2);
    const bool are_weights_settled = !history_.written.contains(product_.b.start.buffer);
    if (!are_weights_settled) out_.line("await_earlier_commands();");
    out_.line("const ResidentLoop<{}, {}, {}, {}, {}, {}, {}> loop({}, {});", product_.m,
              terms_of(product_), product_.epilogue->width(), product_.epilogue->segments,
              shares_.rows, shares_.units, vector(), pointer(product_.b.start, DType::kBF16),
              product_.b.pitch);
    if (are_weights_settled) out_.line("await_earlier_commands();");
    out_.line("let_next_command_start();");
    out_.line("#pragma unroll 1");
    out_.open("for (i64 step = 0; step < {}; ++step)", count_);
    for (size_t i = 0; i < graph_.arguments().size(); ++i) {
      const Argument& argument = graph_.arguments()[i];
      if (argument.address.buffer == product_.c.start.buffer) continue;
      out_.line("auto* const a{} = {};", i, pointer(argument.address, argument.dtype));
    }
    out_.open("loop.step({}, {}, instruction, [&](int row, int unit, auto wait_for_sums)",
              pointer(product_.a.start, DType::kBF16), product_.a.pitch);
    write_epilogue();
    out_.close(");");
    out_.close();
    return arguments_;
  }

 private:
  int64_t vector() const { return width(kernel_.parallel.back()); }

  // The kernel moves along a sequence itself.
  std::string pointer(Address address, DType dtype) {
    const Extents strides = to_extents(std::exchange(address.loop_strides, {}));
    arguments_.push_back(address);
    return strf("argument<{}>(p{}){}", type_name(dtype), arguments_.size() - 1,
                strides.empty() ? "" : strf(" + step * {}", strides[0] / byte_size(dtype)));
  }

  bool is_sum(ScalarId id) const {
    return graph_[id].kind == Scalar::Kind::kLoad &&
           graph_.arguments()[graph_[id].integer].address.buffer == product_.c.start.buffer;
  }

  void write_epilogue() {
    out_.line("{}", text_.index_type());
    Shape extents = kernel_.extents(kernel_.parallel);
    extents.pop_back();
    const std::vector<std::string> at = coordinates("row", {extents.begin(), extents.end()});
    for (size_t axis = 0; axis < at.size(); ++axis) assign(kernel_.parallel[axis], at[axis]);
    assign(kernel_.parallel.back(), vector() > 1 ? "unit + l" : "unit");

    for (ScalarId id : kernel_.live_scalars()) {
      if (graph_[id].kind != Scalar::Kind::kLoad) continue;
      const std::vector<ScalarId> needed = missing({id});
      if (std::ranges::none_of(needed, [&](ScalarId each) { return is_sum(each); }))
        std::ranges::for_each(needed, [&](ScalarId each) { define(each); });
    }
    out_.line("const float* const sums = wait_for_sums();");
    out_.line("if (!sums) return;");
    for (ScalarId id : missing(operands_of(kernel_.stores))) is_sum(id) ? load_sum(id) : define(id);
    store(kernel_.stores);
  }

  void load_sum(ScalarId id) {
    const int64_t column =
        own_column(kernel_, static_cast<int>(graph_[id].integer), graph_[id].index, product_.c)
            .value();
    const int64_t place = column / product_.epilogue->width() * shares_.units;
    if (vector() == 1) return assign(id, strf("sums[{}]", place));
    load(id, vector(), /*is_streamed=*/false, strf("sums + {}", place));
  }

  int64_t count_;
  const Product& product_;
  const Shares& shares_;
  std::vector<Address> arguments_;
};

}  // namespace

bool has_room(const ResidentShape& shape, const Target& target) {
  return share_out(shape, target).has_value();
}

bool fits(const ResidentLoop& loop, const Target& target) {
  const Product& product = loop.product;
  return has_whole_pieces(product.a) && !product.a.transposed && has_whole_pieces(product.b) &&
         product.b.transposed && terms_of(product) <= product.k.extent() &&
         has_room(shape_of(product), target);
}

KernelSource emit(const ResidentLoop& loop, const History& history, const Target& target) {
  const Shares shares = share_out(shape_of(loop.product), target).value();
  // The signature comes first, but needs the count of arguments.
  SourceWriter body(1);
  const std::vector<Address> arguments = LoopWriter(loop, shares, history, body).write();
  return {.text = strf("extern \"C\" __global__ __launch_bounds__(kThreads, 1) void {} {{\n{}}}\n",
                       kernel_signature(arguments.size()), body.text()),
          .arguments = arguments,
          .libraries = {kFusedLibrary, kWarpgroupLibrary, "scan/stepwise/device/resident_loop.cuh"},
          .kind = "loop",
          .blocks = ceil_div(loop.product.m.extent(), shares.rows) * shares.blocks,
          .threads = kThreads,
          .shared_bytes = shares.shared_bytes,
          .cluster = static_cast<int>(shares.blocks)};
}

}  // namespace lmc::cuda
