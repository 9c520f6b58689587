#pragma once

#include "compiler/backends/toolchain.h"

namespace lmc {

/// `toolchain.compile(source)`, kept on disk under a digest of the source and the toolchain's
/// identity. The folder is $LMC_CACHE_DIR, else `lmc` in the user's cache folder. An entry that is
/// damaged is compiled again, and a folder that cannot be written only costs time.
Binary compile_through_cache(const Toolchain& toolchain, const std::string& source);

}  // namespace lmc
