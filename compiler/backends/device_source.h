#pragma once

#include <string>
#include <string_view>

namespace lmc {

/// The text of a file of fixed device code, by its path below compiler/.
std::string device_source(std::string_view path);

}  // namespace lmc
