#pragma once

#include "support/error.h"
#include "support/shared_library.h"

namespace lmc {

/// Calls the NVIDIA driver by name, so that callers build without its headers.
template <class... Arguments>
void call_driver(const char* name, Arguments... arguments) {
  static const SharedLibrary kDriver(
      {.title = "the NVIDIA driver", .sonames = {"libcuda.so.1"}, .in_toolkit = false});
  int (*function)(Arguments...) = nullptr;
  kDriver.bind(function, name);
  if (const int status = function(arguments...)) throw Error("{} failed with {}", name, status);
}

}  // namespace lmc
