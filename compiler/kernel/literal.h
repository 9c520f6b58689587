// Types and constants, as generated source spells them.
#pragma once

#include <string>
#include <vector>

#include "compiler/ir/type.h"

namespace lmc {

std::string type_name(DType dtype);
/// Exact, infinities and NaN included.
std::string literal(Number number, DType dtype);
/// The pattern that gives element {0} of these.
std::string table_lookup(const std::vector<Number>& elements, DType dtype);

}  // namespace lmc
