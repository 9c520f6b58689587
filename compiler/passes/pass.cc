#include "compiler/passes/pass.h"

#include <map>

#include "compiler/analysis/verify.h"
#include "support/error.h"

namespace lmc {
namespace {

std::map<std::string_view, const Pass*>& registry() {
  static std::map<std::string_view, const Pass*> passes;
  return passes;
}

}  // namespace

RegisteredPass::RegisteredPass(const Pass& pass) : Pass(pass) {
  if (!registry().emplace(name, this).second) throw InternalError("two passes are named {}", name);
}

std::vector<const Pass*> all_passes() {
  std::vector<const Pass*> passes;
  for (const auto& [name, pass] : registry()) passes.push_back(pass);
  return passes;
}

const Pass& find_pass(std::string_view name) {
  if (const auto found = registry().find(name); found != registry().end()) return *found->second;
  std::vector<std::string_view> names;
  for (const Pass* pass : all_passes()) names.push_back(pass->name);
  throw Error("unknown pass '{}': choose from {}", name, join(names, ", "));
}

void run_pass(std::string_view name, Module& module, const CompileOptions& options) {
  const Pass& pass = find_pass(name);
  if (!pass.run) throw Error("the pass {} works on commands, so `fuse` must come before it", name);
  pass.run(module, options);
  try {
    verify(module);
  } catch (const LimitError& error) {
    throw Error("after the pass {}, {}", name, error.what());
  } catch (const Error& error) {
    throw InternalError("the pass {} broke the module: {}", name, error.what());
  }
}

}  // namespace lmc
