// Ops and scalar graphs state their formulas once, as C++. This spells them in C99.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "compiler/ir/type.h"

namespace lmc::c {

/// The type of a tensor's elements in memory, such as "int32_t".
std::string_view stored_type(DType dtype);

/// An element of such a tensor, as a constant expression.
std::string stored_literal(Number number, DType dtype);

/// An expression or a function's body. It may then call what device/scalars.inl defines.
std::string translate(std::string_view cpp);

/// The elements, in braces, if `table_lookup` made the pattern.
std::optional<std::string_view> table_in(std::string_view pattern);

/// Each op's function, for f32.
std::string op_functions();

}  // namespace lmc::c
