#pragma once

#include <exception>
#include <new>

#include "support/error.h"

namespace lmc {

/// A command line that cannot be right, whatever its files hold.
class UsageError : public Error {
 public:
  using Error::Error;
};

/// A check that can neither pass nor fail.
class Inconclusive : public Error {
 public:
  using Error::Error;
};

/// What to tell the user of any exception.
inline const char* message_of(const std::exception& failure) {
  if (dynamic_cast<const std::bad_alloc*>(&failure) == nullptr) return failure.what();
  return "out of memory\n  to fix: raise the limit on memory, or make the model or the batch "
         "smaller";
}

}  // namespace lmc
