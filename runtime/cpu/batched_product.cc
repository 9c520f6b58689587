#include "runtime/cpu/batched_product.h"

#include <cstddef>
#include <cstdint>

#include "runtime/core/dtype.h"

namespace lmc::runtime {
namespace {

/// With fewer matrices for each thread, some would stand idle for too long at the end.
constexpr int64_t kLeastForEachThread = 4;

/// Threads take whole matrices if there are enough to go round, and otherwise share each in turn.
class BatchedProduct final : public CpuProduct {
 public:
  BatchedProduct(const Product& product, const InstructionSet& set, ThreadPool& pool)
      : batch_(product.batch),
        first_(alone(product)),
        outer_(batch_ % pool.size() == 0 || batch_ >= kLeastForEachThread * pool.size()
                   ? pool
                   : one_thread_),
        each_(make(first_, set, &outer_ == &pool ? one_thread_ : pool)) {}

  int64_t workspace_bytes() const override { return outer_.size() * each_->workspace_bytes(); }
  int64_t packed_b_bytes() const override { return batch_ * each_->packed_b_bytes(); }

  void pack_b(const std::byte* b, std::byte* packed_b, std::byte* workspace) const override {
    for_each_matrix(workspace, [&](int64_t i, std::byte* own) {
      each_->pack_b(b + offset(first_.b, i), packed_b + i * each_->packed_b_bytes(), own);
    });
  }

  void run(const Operands& all) const override {
    for_each_matrix(all.workspace, [&](int64_t i, std::byte* own) {
      each_->run({.a = all.a + offset(first_.a, i),
                  .b = all.b + offset(first_.b, i),
                  .c = all.c + offset(first_.c, i),
                  .packed_b = all.packed_b ? all.packed_b + i * each_->packed_b_bytes() : nullptr,
                  .workspace = own});
    });
  }

 private:
  static Product alone(Product product) {
    product.batch = 1;
    return product;
  }

  static int64_t offset(const Matrix& matrix, int64_t index) {
    return index * matrix.batch_stride * size_of(matrix.dtype);
  }

  void for_each_matrix(std::byte* workspace, const auto& visit) const {
    outer_.run(batch_, [&](int64_t begin, int64_t end, int thread) {
      for (int64_t i = begin; i < end; ++i) visit(i, workspace + thread * each_->workspace_bytes());
    });
  }

  ThreadPool one_thread_{1};
  const int64_t batch_;
  const Product first_;
  ThreadPool& outer_;
  const std::unique_ptr<CpuProduct> each_;
};

}  // namespace

std::unique_ptr<CpuProduct> make_batched_product(const Product& product, const InstructionSet& set,
                                                 ThreadPool& pool) {
  return std::make_unique<BatchedProduct>(product, set, pool);
}

}  // namespace lmc::runtime
