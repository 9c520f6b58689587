#pragma once

#include "compiler/kernel/command.h"

namespace lmc {

/// What a kernel can assume of memory, from the entry point's other commands.
struct History {
  Buffers written;  ///< so far; all else can be read while earlier commands still run
  Buffers fresh;    ///< written by the command before it on its lane, so likely in the L2 cache
  Buffers passing;  ///< to be read without pushing other data out of that cache
};

/// The weights that should pass through the L2 cache, so that the others can stay in it.
///
/// Calls that each read more weights than the cache holds would find none of them there, since the
/// oldest line goes first. This matters where reading them is all that a call does, so it applies
/// only if no command is a product or a scan.
Buffers passing_weights(const std::vector<Command>& commands, const Memory& memory,
                        int64_t cache_bytes);

}  // namespace lmc
