#pragma once

#include <memory>
#include <string>

#include "compiler/target/options.h"

namespace lmc {

/// A cubin, PTX or a shared object, and what its compiler said.
struct Binary {
  std::string code;
  std::string log;
};

/// The outside compiler that turns generated source into a target's code.
class Toolchain {
 public:
  virtual ~Toolchain() = default;

  /// Its version and options: all that a binary depends on, besides the source.
  virtual std::string identity() const = 0;
  /// The fixed code that every generated kernel builds on.
  virtual std::string prelude() const = 0;
  /// Several threads may call this at once.
  virtual Binary compile(const std::string& source) const = 0;
};

/// The system's C++ compiler, or the program that $LMC_CXX names.
std::unique_ptr<Toolchain> cpu_toolchain(const CompileOptions& options);
/// NVRTC, which needs no GPU.
std::unique_ptr<Toolchain> cuda_toolchain(const CompileOptions& options);

}  // namespace lmc
