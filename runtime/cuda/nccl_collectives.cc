#include "runtime/cuda/nccl_collectives.h"

#if __has_include(<nccl.h>)

#include <nccl.h>

#include <cstring>
#include <exception>

#include "runtime/core/dtype.h"
#include "runtime/ranks/world.h"
#include "support/bytes.h"

namespace lmc::runtime::cuda {

template <>
std::string explain(ncclResult_t status);

namespace {

struct Nccl {
  SharedLibrary library;
  LMC_LIBRARY_CALL(ncclGetErrorString);
  LMC_LIBRARY_CALL(ncclGetLastError);
  LMC_LIBRARY_CALL(ncclGetUniqueId);
  LMC_LIBRARY_CALL(ncclCommInitRank);
  LMC_LIBRARY_CALL(ncclCommDestroy);
  LMC_LIBRARY_CALL(ncclCommAbort);
  LMC_LIBRARY_CALL(ncclCommGetAsyncError);
  LMC_LIBRARY_CALL(ncclGroupStart);
  LMC_LIBRARY_CALL(ncclGroupEnd);
  LMC_LIBRARY_CALL(ncclAllReduce);
  LMC_LIBRARY_CALL(ncclAllGather);
};

/// Loads the library on the first call that succeeds.
const Nccl& nccl(std::string_view needed_by = {}) {
  static const auto* const table =
      new Nccl{SharedLibrary(request_for(NvidiaLibrary::kNccl, needed_by))};
  return *table;
}

ncclDataType_t summed_type(lmc_dtype dtype) {
  switch (dtype) {
    case LMC_I32:
      return ncclInt32;
    case LMC_I64:
      return ncclInt64;
    case LMC_F32:
      return ncclFloat32;
    case LMC_F64:
      return ncclFloat64;
    default:
      throw InternalError("no collective sums {}", name_of(dtype));
  }
}

class NcclCollectives final : public Collectives {
 public:
  explicit NcclCollectives(World& world) {
    ncclUniqueId id{};
    if (world.is_first()) nccl().ncclGetUniqueId(&id);
    const std::string shared = world.broadcast(std::string(bytes_of(id.internal)), "the start");
    std::memcpy(id.internal, shared.data(), sizeof id.internal);
    const Shard& self = world.self();
    nccl().ncclCommInitRank(&communicator_, static_cast<int>(self.ranks), id,
                            static_cast<int>(self.rank));
  }
  NcclCollectives(const NcclCollectives&) = delete;
  NcclCollectives& operator=(const NcclCollectives&) = delete;

  // An orderly end waits for the other ranks, which after an error may never come.
  ~NcclCollectives() override {
    (std::uncaught_exceptions() > 0 ? nccl().ncclCommAbort : nccl().ncclCommDestroy)
        .unchecked(communicator_);
  }

  // A group is one launch.
  void enqueue(const Collective& collective, const Site& site) override {
    nccl().ncclGroupStart();
    try {
      for (const Transfer& each : collective.transfers) enqueue(collective.exchange, each, site);
    } catch (...) {
      nccl().ncclGroupEnd.unchecked();
      throw;
    }
    nccl().ncclGroupEnd();
  }

  void check() const override {
    ncclResult_t status = ncclSuccess;
    nccl().ncclCommGetAsyncError(communicator_, &status);
    if (status != ncclSuccess) throw Error("a link to another rank failed: {}", explain(status));
  }

 private:
  void enqueue(Exchange exchange, const Transfer& transfer, const Site& site) const {
    const void* source = site.pointer(transfer.source);
    void* target = site.pointer(transfer.target);
    if (exchange == Exchange::kSum) {
      nccl().ncclAllReduce(source, target, transfer.count, summed_type(transfer.dtype), ncclSum,
                           communicator_, site.stream);
    } else {
      nccl().ncclAllGather(source, target, transfer.count * size_of(transfer.dtype), ncclUint8,
                           communicator_, site.stream);
    }
  }

  ncclComm_t communicator_ = nullptr;
};

}  // namespace

template <>
std::string explain(ncclResult_t status) {
  const std::string_view detail = nccl().ncclGetLastError.unchecked(nullptr);
  return strf("{}{}{}", nccl().ncclGetErrorString.unchecked(status), detail.empty() ? "" : ": ",
              detail);
}

std::unique_ptr<Collectives> load_nccl(World& world, std::string_view needed_by) {
  nccl(needed_by);
  return std::make_unique<NcclCollectives>(world);
}

}  // namespace lmc::runtime::cuda

#else

namespace lmc::runtime::cuda {

std::unique_ptr<Collectives> load_nccl(World& /*world*/, std::string_view needed_by) {
  throw Error(
      "this build of lmc has no NCCL support\n"
      "  needed by: {}\n"
      "  to fix:    install NCCL 2 with its header, and build lmc again in a new folder",
      needed_by);
}

}  // namespace lmc::runtime::cuda

#endif
