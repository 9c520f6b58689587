#pragma once

#include "compiler/target/target.h"

namespace lmc::c {

inline constexpr std::string_view kArchitecture = "c99";

/// Any processor that has a C compiler. No plan is made for it.
inline Target target() { return {.architecture = std::string(kArchitecture)}; }

}  // namespace lmc::c
