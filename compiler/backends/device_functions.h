// The source of each op's DeviceFunction, for f32 and f64. It follows the back end's prelude.
#pragma once

#include <string>

namespace lmc {

/// Also defines LMC_USE_OUTLINED, after which a kernel calls the long ones instead of inlining
/// them.
std::string cpu_functions();
/// For a language without overloads.
std::string f32_cpu_functions();
std::string cuda_functions(bool has_fast_math);

}  // namespace lmc
