#pragma once

#include <string>
#include <string_view>

namespace lmc {

/// 32 hexadecimal digits.
std::string digest(std::string_view bytes);

}  // namespace lmc
