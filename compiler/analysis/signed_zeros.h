// Where 0.0 and -0.0 may not stand for each other.
#pragma once

#include "compiler/analysis/dataflow.h"

namespace lmc {

/// The floats whose zeros can decide the sign of an infinity, as a divisor's do. In any other, the
/// sign of a zero changes no result by more than the sign of a zero.
ValueSet values_with_telling_zeros(Region& body);

}  // namespace lmc
