#include "compiler/scan/persistent/emit_layouts.h"

#include <algorithm>

#include "compiler/backends/cuda/hopper/warpgroup.h"
#include "compiler/backends/scalar_text.h"

namespace lmc::cuda {
namespace {

using Parts = std::vector<Recurrence::Part>;

class LayoutWriter {
 public:
  LayoutWriter(const Recurrence& recurrence, const Tiling& tiling, SourceWriter& out)
      : scan_(recurrence), graph_(recurrence.graph), tiling_(tiling), out_(out) {}

  void write(size_t index) {
    const Recurrence::Exchange& exchange = scan_.exchanges[index];
    const Tiling::Exchange& layout = tiling_.exchanges[index];
    out_.open("struct {}", layout_name(index));
    out_.line("using T = {};", type_name(exchange.dtype));
    out_.line("static constexpr int kPieces = {};", layout.pieces);
    if (exchange.weights) {
      write_product_layout(exchange, layout);
    } else {
      write_reduction_layout(exchange, layout);
      out_.line("static LMC_INLINE T identity() {{ return {}; }}",
                literal(exchange.reducer->identity, exchange.dtype));
      out_.line("static LMC_INLINE T fold(T a, T b) {{ return {}; }}",
                expand(exchange.reducer->pattern, {"a", "b"}));
    }
    out_.close(";\n");
  }

 private:
  std::string segments(const Parts& parts, const Extents& positions) const {
    std::vector<std::string> names;
    for (const auto& [segment, scalar] : parts) {
      names.push_back(strf("Segment<{}, {}, {}, {}>", segment.start, segment.width,
                           positions[names.size()], tiling_.shares.at(segment.width)));
    }
    return strf("Segments<{}>", join(names, ", "));
  }

  void write_reduction_layout(const Recurrence::Exchange& exchange,
                              const Tiling::Exchange& layout) {
    const int64_t width = exchange.result_width();
    if (exchange.terms) {
      out_.line("using Operand = {};", segments(exchange.operand, layout.operand_positions));
      out_.line("static constexpr int kWidth = {}, kShare = {}, kTerms = {}, kLanes = {};", width,
                tiling_.shares.at(width), graph_.extent(exchange.terms->index), layout.lanes);
    } else if (exchange.group > 0) {
      out_.line("static constexpr int kShare = {}, kGroup = {};", tiling_.shares.at(width),
                exchange.group);
    } else {
      const int64_t per_piece = kPieceBytes / byte_size(exchange.dtype);
      const int64_t mailed = tiling_.parts_in_a_row() * per_piece;
      out_.line("using Operand = Segments<Segment<0, {}, 0, {}>>;", mailed,
                mailed / tiling_.blocks);
      out_.line("using Terms = {};", segments(exchange.operand, layout.operand_positions));
    }
  }

  void write_product_layout(const Recurrence::Exchange& exchange, const Tiling::Exchange& layout) {
    const Recurrence::Weights& weights = *exchange.weights;
    const int64_t element = byte_size(exchange.dtype);
    const Address& address = graph_.arguments()[weights.argument].address;
    const int64_t first = known_factor(address.offset + weights.offset * element) / element;
    // Whether runs of `count` neighbours along these segments can be read at once.
    const auto is_aligned = [&](const Parts& parts, int64_t along, int64_t across, int64_t count) {
      return along == 1 && across % count == 0 && across > 0 && first % count == 0 &&
             weights.head_stride % count == 0 &&
             std::ranges::all_of(
                 address.loop_strides,
                 [&](const Dim& bytes) { return known_factor(bytes) % (count * element) == 0; }) &&
             std::ranges::all_of(parts,
                                 [&](const auto& part) { return part.segment.start % count == 0; });
    };
    out_.line("using Operand = {};", segments(exchange.operand, layout.operand_positions));
    out_.line("using Result = {};", segments(exchange.results, layout.result_positions));
    out_.line("using Tile = {};",
              layout.is_on_tensor_cores
                  ? strf("TensorTile<T, {}>", layout.chains)
                  : strf("ExactTile<T, {}>", std::min<int64_t>(tiling_.rows, 8)));
    if (layout.is_on_warpgroups) {
      out_.line("static constexpr int kSplit = {}, kPortion = {}, kStages = {};", layout.split,
                layout.portion, layout.stages);
      out_.line("static constexpr int kSlab = {}, kPitch = {};", layout.slab, layout.slab_pitch());
      write_instruction(out_, layout.lines(), exchange.dtype);
    } else {
      out_.line("static constexpr int kSplit = {}, kCrews = {}, kInRegisters = {}, kWindow = {};",
                layout.split, layout.crews, layout.in_registers, layout.window);
    }
    out_.line("static constexpr int kOperandStride = {}, kResultStride = {};",
              weights.operand_stride, weights.result_stride);
    out_.line("static constexpr bool kHasAlignedPieces = {}, kHasAlignedPairs = {};",
              is_aligned(exchange.operand, weights.operand_stride, weights.result_stride,
                         kPieceBytes / element),
              is_aligned(exchange.results, weights.result_stride, weights.operand_stride, 2));
  }

  const Recurrence& scan_;
  const ScalarGraph& graph_;
  const Tiling& tiling_;
  SourceWriter& out_;
};

}  // namespace

void write_layouts(const Recurrence& recurrence, const Tiling& tiling, SourceWriter& out) {
  LayoutWriter writer(recurrence, tiling, out);
  for (size_t i = 0; i < recurrence.exchanges.size(); ++i) writer.write(i);
}

std::string layout_name(size_t exchange) {
  return strf("{}_Layout{}", KernelSource::kSymbol, exchange);
}

const char* class_of(const Recurrence::Exchange& exchange, const Tiling::Exchange& layout) {
  if (exchange.weights) return layout.is_on_warpgroups ? "WarpgroupProduct" : "Product";
  if (exchange.terms) return "Attention";
  if (exchange.group > 0) return "GroupReduction";
  return exchange.has_moments ? "Moments" : "Reduction";
}

}  // namespace lmc::cuda
