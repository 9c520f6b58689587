#pragma once

#include "compiler/ir/module.h"
#include "compiler/target/options.h"
#include "tools/common/handles.h"
#include "tools/reference/executor.h"

namespace lmc {

/// A module that the compiler has compiled, run through the runtime's C API.
class CompiledModule : public Executor {
 public:
  explicit CompiledModule(PlanHandle plan, int threads = 0);
  CompiledModule(Module module, const CompileOptions& options);

  void write(const std::string& tensor, const Elements& elements) override;
  void run(const std::string& entry) override;
  Elements read(const std::string& tensor) override;

  void load_weights(const std::string& path);

  const lmc_plan* plan() const { return plan_.get(); }
  lmc_instance* instance() const { return instance_.get(); }

 private:
  const lmc_tensor_info& find(const std::string& tensor) const;

  PlanHandle plan_;
  InstanceHandle instance_;
};

}  // namespace lmc
