// What the files of the C API share: its handles, and the means to keep exceptions inside.
#pragma once

#include <exception>
#include <new>
#include <vector>

#include "lmc/runtime.h"
#include "runtime/core/instance.h"
#include "runtime/core/plan.h"
#include "support/error.h"

struct lmc_plan : lmc::runtime::Plan {
  explicit lmc_plan(Plan plan);

  std::vector<lmc_tensor_info> infos;
};

struct lmc_instance : lmc::runtime::Instance {
  using Instance::Instance;
};

namespace lmc::runtime {

/// The one status that needs no memory.
lmc_status* out_of_memory();
lmc_status* failure(const char* message) noexcept;

/// The defaults for null. Throws Error for options that this version cannot honour.
lmc_options checked(const lmc_options* options);

/// What lmc_instance_create makes, but as one of these ranks unless they are null. Throws Error.
lmc_instance* new_instance(const lmc_plan& plan, const lmc_options* options, World* ranks);

template <class Function>
lmc_status* guarded(const Function& call) noexcept {
  try {
    call();
    return nullptr;
  } catch (const std::bad_alloc&) {
    return out_of_memory();
  } catch (const std::exception& error) {
    return failure(error.what());
  } catch (...) {
    return failure("an exception of unknown type was thrown");
  }
}

template <class T>
T* given(T* argument, const char* name) {
  if (argument == nullptr) throw Error("the argument '{}' is null", name);
  return argument;
}

/// An output argument, which stays null if the call fails.
template <class T>
T*& cleared(T** argument, const char* name) {
  return *given(argument, name) = nullptr;
}

}  // namespace lmc::runtime
