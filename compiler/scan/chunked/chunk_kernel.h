#pragma once

#include <string>

#include "compiler/scan/chunked/linear_form.h"
#include "compiler/target/options.h"

namespace lmc {

struct KernelResults {
  Value last;    ///< in the standard order of axes
  Values reads;  ///< with their values added: [steps, batch..., 1, V]
};

/// Records a linear form as a local nest whose spans are chunks. One thread block then has each
/// state in registers, and runs the chunks' matmuls on tensor cores. It also computes the
/// coefficients, and its gradient computes each chunk again from the state at its start.
///
/// `scan` is the one that the form is of; it emits any other carries that the coefficients need.
/// Throws Unfit if the kernel cannot take the form or, unless `--scan` asks for it, if the steps of
/// a local scan should be quicker. It leaves dead code.
KernelResults record_chunk_kernel(Scan scan, const LinearForm& form, const CompileOptions& options);

/// Whether the kernel could take a scan with this carry, for all that its type tells.
bool suits_chunk_kernel(Value carry, const CompileOptions& options);

}  // namespace lmc
