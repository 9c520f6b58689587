#pragma once

#include <cstdint>
#include <string>

namespace lmc {

/// "4GiB", "1.5 GB" or "500M", in bytes. KB, MB, GB and TB are powers of 1000; with an i or without
/// the B they are powers of 1024. Throws Error for anything else.
int64_t parse_bytes(const std::string& text);

}  // namespace lmc
