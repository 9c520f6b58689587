#pragma once

#include <functional>

#include "compiler/ir/module.h"
#include "tools/reference/executor.h"

namespace lmc {

/// The oracle: evaluates the graph IR as it is written, with every float an f64. It shares the
/// IR's data structures with the compiler, and none of its arithmetic.
///
/// Dimensions have the module's defaults. Globals with a constant fill start with it; the others
/// must be written. `gradient` ops must have been expanded. The module must outlive this.
class Interpreter : public Executor {
 public:
  /// May change what an op has computed, as rounding would.
  using Disturbance = std::function<void(const Node&, Elements&)>;

  explicit Interpreter(const Module& module, Disturbance disturb = {});

  /// Roughly how long one call of each function takes.
  static double estimate_seconds(const Module& module);

  void write(const std::string& tensor, const Elements& elements) override;
  void run(const std::string& entry) override;
  Elements read(const std::string& tensor) override;

 private:
  const Module* module_;
  Disturbance disturb_;
  NamedElements tensors_;
};

}  // namespace lmc
