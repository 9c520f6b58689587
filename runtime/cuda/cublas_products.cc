#include "runtime/cuda/cublas_products.h"

#include <cublasLt.h>

#include <algorithm>
#include <map>

#include <vector>

#include "runtime/core/dtype.h"
#include "runtime/cuda/product_race.h"

namespace lmc::runtime::cuda {

template <>
std::string explain(cublasStatus_t status);

namespace {

/// What cuBLAS asks for on Hopper.
constexpr uint64_t kWorkspaceBytes = 32 << 20;
constexpr size_t kSuggestions = 8;
/// In multiplications. A smaller product takes about as long as its launch, whichever way it runs.
constexpr int64_t kLeastRacedWork = 1 << 26;

struct Cublas {
  SharedLibrary library;
  LMC_LIBRARY_CALL(cublasLtCreate);
  LMC_LIBRARY_CALL(cublasLtDestroy);
  LMC_LIBRARY_CALL(cublasLtGetStatusString);
  LMC_LIBRARY_CALL(cublasLtMatrixLayoutCreate);
  LMC_LIBRARY_CALL(cublasLtMatrixLayoutDestroy);
  LMC_LIBRARY_CALL(cublasLtMatrixLayoutSetAttribute);
  LMC_LIBRARY_CALL(cublasLtMatmulDescCreate);
  LMC_LIBRARY_CALL(cublasLtMatmulDescDestroy);
  LMC_LIBRARY_CALL(cublasLtMatmulDescSetAttribute);
  LMC_LIBRARY_CALL(cublasLtMatmulPreferenceCreate);
  LMC_LIBRARY_CALL(cublasLtMatmulPreferenceDestroy);
  LMC_LIBRARY_CALL(cublasLtMatmulPreferenceSetAttribute);
  LMC_LIBRARY_CALL(cublasLtMatmulAlgoGetHeuristic);
  LMC_LIBRARY_CALL(cublasLtMatmul);
};

const Cublas& cublas(std::string_view needed_by = "a product") {
  static const auto* const table =
      new Cublas{SharedLibrary(request_for(NvidiaLibrary::kCublas, needed_by))};
  return *table;
}

cudaDataType data_type(lmc_dtype dtype) {
  if (dtype == LMC_F16) return CUDA_R_16F;
  return dtype == LMC_F64 ? CUDA_R_64F : dtype == LMC_F32 ? CUDA_R_32F : CUDA_R_16BF;
}

/// cuBLAS is column-major, so it sees each stored matrix as its transpose, and computes
/// c' = b' a': its first operand is our b.
///
/// The parts of a product are a batch too, cut from the stored rows or columns.
Owned<cublasLtMatrixLayout_t> layout_of(const Product& product, const Matrix& matrix,
                                        bool cuts_rows) {
  const int64_t parts = product.parts;
  const int64_t rows = matrix.rows / (cuts_rows ? parts : 1);
  const int64_t columns = matrix.columns / (cuts_rows ? 1 : parts);
  auto layout = create(cublas().cublasLtMatrixLayoutCreate, cublas().cublasLtMatrixLayoutDestroy,
                       data_type(matrix.dtype), columns, rows, matrix.pitch);
  if (parts * product.batch == 1) return layout;
  const auto set = [&](cublasLtMatrixLayoutAttribute_t attribute, auto value) {
    cublas().cublasLtMatrixLayoutSetAttribute(layout.get(), attribute, &value, sizeof value);
  };
  set(CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, static_cast<int32_t>(parts * product.batch));
  set(CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET, parts == 1  ? matrix.batch_stride
                                                   : cuts_rows ? rows * matrix.pitch
                                                               : columns);
  return layout;
}

Owned<cublasLtMatmulDesc_t> operation_of(const Product& product, Precision precision) {
  const bool is_f64 = product.a.dtype == LMC_F64;
  const bool is_tf32 = product.a.dtype == LMC_F32 && precision == Precision::kTF32;
  const cublasComputeType_t sums = is_f64    ? CUBLAS_COMPUTE_64F
                                   : is_tf32 ? CUBLAS_COMPUTE_32F_FAST_TF32
                                             : CUBLAS_COMPUTE_32F;
  auto operation = create(cublas().cublasLtMatmulDescCreate, cublas().cublasLtMatmulDescDestroy,
                          sums, is_f64 ? CUDA_R_64F : CUDA_R_32F);
  const auto orient = [&](cublasLtMatmulDescAttributes_t operand, const Matrix& matrix) {
    const int32_t form = matrix.transposed ? CUBLAS_OP_T : CUBLAS_OP_N;
    cublas().cublasLtMatmulDescSetAttribute(operation.get(), operand, &form, sizeof form);
  };
  orient(CUBLASLT_MATMUL_DESC_TRANSA, product.b);
  orient(CUBLASLT_MATMUL_DESC_TRANSB, product.a);
  return operation;
}

/// The largest power of two that divides the address in every iteration.
uint32_t alignment_of(const View& view) {
  int64_t bits = (view.base >= kFirstExternal ? kTensorAlignment : kBufferAlignment) | view.offset;
  for (const int64_t stride : view.loop_strides) bits |= stride;
  return static_cast<uint32_t>(bits & -bits);
}

Owned<cublasLtMatmulPreference_t> preference_of(const Product& product) {
  auto preference =
      create(cublas().cublasLtMatmulPreferenceCreate, cublas().cublasLtMatmulPreferenceDestroy);
  const auto set = [&](cublasLtMatmulPreferenceAttributes_t attribute, auto value) {
    cublas().cublasLtMatmulPreferenceSetAttribute(preference.get(), attribute, &value,
                                                  sizeof value);
  };
  set(CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, kWorkspaceBytes);
  set(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, alignment_of(product.b.view));
  set(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES, alignment_of(product.a.view));
  set(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, alignment_of(product.c.view));
  set(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES, alignment_of(product.c.view));
  // The other ways to split k keep partial sums in the result's type. All add in a fixed order.
  if (is_short_float(product.c.dtype)) {
    set(CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK,
        uint32_t{CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE});
  }
  return preference;
}

/// All that cuBLAS's suggestions, and the choice among them, depend on.
using Form = std::vector<int64_t>;

Form form_of(const Product& product) {
  Form form{product.m, product.n, product.k, product.parts, product.batch, product.algorithm};
  for (const Matrix* matrix : {&product.a, &product.b, &product.c}) {
    form.insert(form.end(), {matrix->dtype, matrix->pitch, matrix->transposed, matrix->batch_stride,
                             alignment_of(matrix->view)});
  }
  return form;
}

class Matmul {
 public:
  Matmul(cublasLtHandle_t handle, const Product& product, Precision precision)
      : handle_(handle),
        product_(product),
        operation_(operation_of(product, precision)),
        a_(layout_of(product, product.a, product.a.transposed)),
        b_(layout_of(product, product.b, !product.b.transposed)),
        c_(layout_of(product, product.c, /*cuts_rows=*/false)) {
    int found = 0;
    cublas().cublasLtMatmulAlgoGetHeuristic(handle, operation_.get(), b_.get(), a_.get(), c_.get(),
                                            c_.get(), preference_of(product).get(), kSuggestions,
                                            suggestions_.data(), &found);
    suggestions_.resize(found);
    std::erase_if(suggestions_,
                  [](const auto& each) { return each.state != CUBLAS_STATUS_SUCCESS; });
    if (suggestions_.empty()) {
      throw Error("cuBLAS has no algorithm for {} with m={}, n={} and k={} on this GPU",
                  name_of(product.a.dtype), product.m, product.n, product.k);
    }
  }

  /// Products of one form share their choice, which `choices` remembers.
  void enqueue(const Site& site, const DeviceMemory& workspace,
               std::map<Form, size_t>& choices) const {
    const Form form = form_of(product_);
    if (!choices.contains(form)) choices[form] = choose(site, workspace);
    enqueue(choices[form], site, workspace.pointer(), workspace.size());
  }

  size_t first_workspace_bytes() const { return suggestions_.front().workspaceSize; }

  void enqueue_first(const Site& site, void* workspace) const {
    const size_t bytes = first_workspace_bytes();
    enqueue(0, site, bytes > 0 ? workspace : nullptr, bytes);
  }

 private:
  size_t choose(const Site& site, const DeviceMemory& workspace) const {
    if (product_.algorithm > 0)
      return std::min<size_t>(product_.algorithm, suggestions_.size()) - 1;
    if (product_.a.dtype == LMC_F64 ||
        product_.batch * product_.m * product_.n * product_.k < kLeastRacedWork)
      return 0;
    return race(product_, site, suggestions_.size(),
                [&](size_t i) { enqueue(i, site, workspace.pointer(), workspace.size()); });
  }

  void enqueue(size_t algorithm, const Site& site, void* workspace, size_t workspace_bytes) const {
    void* c = site.pointer(product_.c.view);
    const auto multiply = [&](auto alpha, auto beta) {
      cublas().cublasLtMatmul(handle_, operation_.get(), &alpha, site.pointer(product_.b.view),
                              b_.get(), site.pointer(product_.a.view), a_.get(), &beta, c, c_.get(),
                              c, c_.get(), &suggestions_[algorithm].algo, workspace,
                              workspace_bytes, site.stream);
    };
    product_.a.dtype == LMC_F64 ? multiply(1.0, 0.0) : multiply(1.0F, 0.0F);
  }

  cublasLtHandle_t handle_;
  const Product& product_;
  Owned<cublasLtMatmulDesc_t> operation_;
  Owned<cublasLtMatrixLayout_t> a_;
  Owned<cublasLtMatrixLayout_t> b_;
  Owned<cublasLtMatrixLayout_t> c_;
  std::vector<cublasLtMatmulHeuristicResult_t> suggestions_{kSuggestions};
};

class CublasProducts final : public Products {
 public:
  CublasProducts(const Cublas& table, Precision precision)
      : precision_(precision), handle_(create(table.cublasLtCreate, table.cublasLtDestroy)) {}

  void enqueue(const Product& product, const Site& site) override {
    const Matmul& matmul = matmul_of(product);
    const auto workspace = workspaces_.try_emplace(site.lane, kWorkspaceBytes, "a workspace").first;
    matmul.enqueue(site, workspace->second, choices_);
  }

  int64_t workspace_bytes(const Product& product) override {
    return static_cast<int64_t>(matmul_of(product).first_workspace_bytes());
  }

  void enqueue(const Product& product, const Site& site, CUdeviceptr workspace) override {
    matmul_of(product).enqueue_first(site, reinterpret_cast<void*>(workspace));
  }

  void forget(const Product& product) override { matmuls_.erase(&product); }

 private:
  const Matmul& matmul_of(const Product& product) {
    return matmuls_.try_emplace(&product, handle_.get(), product, precision_).first->second;
  }

  Precision precision_;
  Owned<cublasLtHandle_t> handle_;
  std::map<const Product*, Matmul> matmuls_;
  std::map<Form, size_t> choices_;
  std::map<uint32_t, DeviceMemory> workspaces_;
};

}  // namespace

template <>
std::string explain(cublasStatus_t status) {
  return cublas().cublasLtGetStatusString.unchecked(status);
}

std::unique_ptr<Products> load_cublas(Precision precision, std::string_view needed_by) {
  return std::make_unique<CublasProducts>(cublas(needed_by), precision);
}

}  // namespace lmc::runtime::cuda
