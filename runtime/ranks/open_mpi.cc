#include "runtime/ranks/open_mpi.h"

#include "runtime/core/dtype.h"
#include "support/error.h"

namespace lmc::runtime {

SharedLibrary::Request OpenMpi::request() {
  return {.title = "Open MPI",
          .sonames = {"libmpi.so.40"},
          .needed_by = "a run that was started as several ranks",
          .cure =
              "install Open MPI 3 or later and add its directory to LD_LIBRARY_PATH,\n"
              "or give --alone to processes that are not one run",
          .in_toolkit = false};
}

OpenMpi::OpenMpi() : library(request()) {
  library.bind(initialized, "MPI_Initialized");
  library.bind(init_thread, "MPI_Init_thread");
  library.bind(finalize, "MPI_Finalize");
  library.bind(comm_rank, "MPI_Comm_rank");
  library.bind(comm_size, "MPI_Comm_size");
  library.bind(comm_dup, "MPI_Comm_dup");
  library.bind(iallreduce, "MPI_Iallreduce");
  library.bind(iallgather, "MPI_Iallgather");
  library.bind(ibcast, "MPI_Ibcast");
  library.bind(test, "MPI_Test");
}

OpenMpi::Handle OpenMpi::datatype(lmc_dtype dtype) const {
  switch (dtype) {
    case LMC_I32:
      return library.symbol("ompi_mpi_int32_t");
    case LMC_I64:
      return library.symbol("ompi_mpi_int64_t");
    case LMC_F32:
      return library.symbol("ompi_mpi_float");
    case LMC_F64:
      return library.symbol("ompi_mpi_double");
    default:
      throw InternalError("MPI cannot sum {}", name_of(dtype));
  }
}

const void* OpenMpi::in_place() { return reinterpret_cast<const void*>(1); }

}  // namespace lmc::runtime
