#pragma once

#include <memory>

#include "compiler/ir/module.h"
#include "tools/reference/executor.h"

namespace lmc::testing {

/// A module as emitted C, which `cc` has built with no warning and linked with no library.
class EmittedModule : public Executor {
 public:
  /// `weights` has each parameter. Writing one later changes only what `read` gives.
  EmittedModule(Module module, const NamedElements& weights);

  void write(const std::string& tensor, const Elements& elements) override;
  void run(const std::string& entry) override;
  Elements read(const std::string& tensor) override;

 private:
  struct Tensor {
    DType dtype;
    int64_t count;
    std::string own;       ///< its bytes, unless it is state
    void* data = nullptr;  ///< those, or the member of the state's struct
  };
  struct Entry {
    int number;
    std::vector<void*> arguments;
  };

  Tensor& add(const std::string& name, const Type& type, const Bindings& dimensions);
  void* symbol(const char* name) const;

  std::map<std::string, Tensor> tensors_;
  std::map<std::string, Entry> entries_;
  std::shared_ptr<void> library_;
};

}  // namespace lmc::testing
