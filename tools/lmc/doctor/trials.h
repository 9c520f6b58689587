// Whether work really gets done here.
#pragma once

#include <string>

#include "tools/compiling/model/flags.h"
#include "tools/lmc/doctor/diagnosis.h"

namespace lmc {

/// Compiles a small recurrent network, draws its weights, and holds its loss and gradients to the
/// interpreter's. `gpu` is the ordinal of the target, if that is a GPU.
Diagnosis try_device(std::string name, const std::string& description, const Target& target,
                     int gpu);

/// Compiles it unless it is a plan, and calls each entry point once, on inputs of zeros.
Diagnosis try_model(const CompileFlags& flags);

}  // namespace lmc
