#include "runtime/cpu/products.h"

#include <utility>
#include <variant>

#include "runtime/cpu/tiles.h"

namespace lmc::runtime {

void Products::prepare(const Command& outermost) {
  int64_t passing_bytes = 0;
  for_each_command({&outermost, 1}, [&](const Command& command) {
    const auto* product = std::get_if<Product>(&command.action);
    if (product == nullptr) return;
    Prepared& prepared = prepared_[product] = {CpuProduct::make(*product, set_, pool_)};
    workspace_.reserve(prepared.code->workspace_bytes(), "a workspace");
    const int64_t bytes = prepared.code->packed_b_bytes();
    const Matrix& b = product->b;
    if (product->b_is_constant && (product->is_quantized || product->m <= Tiles::kThinRows)) {
      auto& copy =
          lasting_[{b.view.offset, b.pitch, b.transposed, product->k, product->n,
                    product->segments(), product->is_quantized, product->batch, b.batch_stride}];
      if (!copy) copy = std::make_shared<LastingCopy>();
      copy->memory.reserve(bytes, "packed weights");
      prepared.lasting = &copy;
    } else if (product->b_is_invariant || product->is_quantized) {
      prepared.passing_offset = std::exchange(passing_bytes, passing_bytes + bytes);
    }
  });
  passing_.reserve(passing_bytes, "packed weights");
}

void Products::note_changed_parameters() {
  for (auto& [key, copy] : lasting_) copy->is_current = false;
}

void Products::share_copies(const Products& source) {
  for (auto& [key, copy] : lasting_) copy = source.lasting_.at(key);
}

void Products::run(const Product& product, CpuProduct::Operands operands, Iterations iterations) {
  const auto& [code, lasting, passing_offset] = prepared_.at(&product);
  std::byte* packed_b = nullptr;
  const auto pack = [&, &code = code] { code->pack_b(operands.b, packed_b, workspace_.data()); };
  if (lasting != nullptr) {
    LastingCopy& copy = **lasting;
    packed_b = copy.memory.data();
    if (!copy.is_current) {
      const std::scoped_lock lock(copy.packing);
      if (!copy.is_current) pack();
      copy.is_current = true;
    }
  } else if (passing_offset >= 0) {
    packed_b = passing_.data() + passing_offset;
    if (!product.b_is_invariant || iterations.back() == 0) pack();
  }
  operands.is_odd_step = !iterations.empty() && iterations.back() % 2 == 1;
  operands.packed_b = packed_b;
  operands.workspace = workspace_.data();
  code->run(operands);
}

}  // namespace lmc::runtime
