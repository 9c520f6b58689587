#include <map>
#include <set>

#include "compiler/analysis/verify.h"
#include "compiler/ir/op_def.h"
#include "support/error.h"

namespace lmc {
namespace {

void verify_rank(const Type& type) {
  if (type.rank() > kMaxRank) throw Error("{} has more than {} axes", type, kMaxRank);
}

// Later stages trust what a pass has made or noted, without checking it again.
void refuse_compilers_own(const Node& node) {
  if (node.op().is_internal) throw Error("{}: this op is for the compiler alone", node);
  if (node.notes != Notes()) {
    throw Error("{}: a pass's notes, such as `strategy` or `terms`, are for the compiler alone",
                node);
  }
}

void verify_nodes(const Region& region) {
  for (const Value argument : region.arguments()) verify_rank(argument.type());
  for (const Node& node : region.nodes) {
    refuse_compilers_own(node);
    for (const Value result : node.results()) verify_rank(result.type());
    if (node.body) verify_nodes(*node.body);
  }
}

// The plan has one tensor for each name.
class TensorNames {
 public:
  explicit TensorNames(const Module& module) {
    for (const Global& global : module.globals) globals_.insert(global.name);
  }

  void add(const Function& function) {
    std::set<std::string_view> inputs;
    for (Value argument : function.body.arguments()) add(argument.name(), argument.type(), inputs);
    std::set<std::string_view> outputs;
    for (size_t i = 0; i < function.output_names.size(); ++i) {
      add(function.output_names[i], function.body.yields[i].type(), outputs);
    }
  }

 private:
  void add(std::string_view name, const Type& type, std::set<std::string_view>& siblings) {
    if (name.empty()) throw Error("an input has no name");
    if (!siblings.insert(name).second) throw Error("two inputs or outputs are named '{}'", name);
    if (globals_.contains(name)) throw Error("'{}' already names a parameter or state", name);
    const Type& first = types_.emplace(name, type).first->second;
    if (first != type) throw Error("'{}' is {} here, but {} where first used", name, type, first);
  }

  std::set<std::string_view> globals_;
  std::map<std::string_view, Type> types_;
};

int64_t count_ops(const Region& region) {
  int64_t count = std::ssize(region.nodes);
  for (const Node& node : region.nodes) count += node.body ? count_ops(*node.body) : 0;
  return count;
}

}  // namespace

void verify_size(int64_t ops, int64_t globals) {
  if (ops > kMaxOps) {
    throw Error("a model has at most {} ops: write a repeated part as a scan", kMaxOps);
  }
  if (globals > kMaxGlobals) {
    throw Error("a model has at most {} parameters and states: stack like ones in one tensor",
                kMaxGlobals);
  }
}

void verify_model(const Module& module) {
  int64_t ops = 0;
  for (const Function& function : module.functions) ops += count_ops(function.body);
  verify_size(ops, std::ssize(module.globals));
  verify(module);
  for (const Global& global : module.globals) {
    verify_rank(global.type);
    if (global.kind == Global::Kind::kDerived) {
      throw Error("@{} is derived, which is for the compiler alone", global.name);
    }
  }
  TensorNames tensors(module);
  for (const Function& function : module.functions) {
    try {
      if (function.name == kRefreshFunction) throw Error("this name is for the compiler alone");
      tensors.add(function);
      verify_nodes(function.body);
    } catch (const Error& error) {
      throw Error("in @{}: {}", function.name, error.what());
    }
  }
}

}  // namespace lmc
