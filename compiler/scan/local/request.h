#pragma once

#include <string>

#include "compiler/target/options.h"

namespace lmc {

struct LocalRequest {
  const CompileOptions& options;
  bool is_differentiated;
  std::string reason;  ///< why the scan must be local; empty if it only may

  bool is_asked_for() const { return !reason.empty(); }
};

}  // namespace lmc
