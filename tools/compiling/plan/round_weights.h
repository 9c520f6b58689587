#pragma once

#include <string>

namespace lmc {

/// The plan file with each weight that only its int8 matmuls read stored in int8. It gives the same
/// bits. A weight that anything else reads too, such as a tied embedding, stays as it is.
std::string with_rounded_weights(std::string plan_file);

}  // namespace lmc
