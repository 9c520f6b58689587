#pragma once

#include "lmc/runtime.h"
#include "support/shared_library.h"

namespace lmc::runtime {

/// The few functions of MPI that lmc calls, in the binary interface that Open MPI has kept since
/// version 3. They are declared here, so that building lmc needs no MPI. A call that fails ends the
/// job, as is MPI's default.
struct OpenMpi {
  using Handle = void*;

  static constexpr int kThreadFunneled = 1;

  /// Throws Error with the cure if the library is absent.
  OpenMpi();

  static SharedLibrary::Request request();

  Handle datatype(lmc_dtype dtype) const;
  static const void* in_place();

  SharedLibrary library;
  Handle world = library.symbol("ompi_mpi_comm_world");
  Handle byte = library.symbol("ompi_mpi_byte");
  Handle sum = library.symbol("ompi_mpi_op_sum");

  int (*initialized)(int* has_started);
  int (*init_thread)(int* argc, char*** argv, int required, int* provided);
  int (*finalize)();
  int (*comm_rank)(Handle comm, int* rank);
  int (*comm_size)(Handle comm, int* size);
  int (*comm_dup)(Handle comm, Handle* copy);
  int (*iallreduce)(const void* source, void* target, int count, Handle type, Handle op,
                    Handle comm, Handle* request);
  int (*iallgather)(const void* source, int count, Handle type, void* target, int count_each,
                    Handle target_type, Handle comm, Handle* request);
  int (*ibcast)(void* data, int count, Handle type, int root, Handle comm, Handle* request);
  int (*test)(Handle* request, int* is_done, void* status);
};

}  // namespace lmc::runtime
