#include "compiler/ir/op_def.h"

#include <map>

#include "support/error.h"

namespace lmc {
namespace {

std::map<std::string_view, const OpDef*>& registry() {
  static std::map<std::string_view, const OpDef*> ops;
  return ops;
}

}  // namespace

RegisteredOp::RegisteredOp(const OpDef& definition) : OpDef(definition) {
  if (find_op(name)) throw InternalError("two ops are named {}", name);
  registry().emplace(name, this);
  if (!plain_name.empty()) registry().emplace(plain_name, this);
}

const OpDef* find_op(std::string_view name) {
  const auto found = registry().find(name);
  return found == registry().end() ? nullptr : found->second;
}

std::vector<const OpDef*> all_ops() {
  std::vector<const OpDef*> ops;
  for (const auto& [name, op] : registry()) {
    if (name == op->name) ops.push_back(op);
  }
  return ops;
}

}  // namespace lmc
