#pragma once

#include <functional>

#include "compiler/driver/compile.h"

namespace lmc {

/// Times the candidates behind each knob on this machine's GPU, and returns the options with the
/// ranks of the quickest. An entry point that they do not speed up as a whole keeps its defaults.
/// `compile` is called once for each rank.
CompileOptions tune(CompileOptions options,
                    const std::function<Compilation(const CompileOptions&)>& compile);

}  // namespace lmc
