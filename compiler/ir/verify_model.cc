#include <map>
#include <set>

#include "compiler/ir/verify.h"
#include "compiler/ops/collectives.h"
#include "compiler/ops/cudnn_layer.h"
#include "compiler/ops/ops.h"
#include "compiler/ops/scan.h"
#include "support/error.h"

namespace lmc {
namespace {

void require_parameter(const Module& module, const Node& scan, std::string_view role,
                       const Type& type) {
  const Global& global = module.global(scan.text(role));
  if (global.kind != Global::Kind::kParameter || global.type != type) {
    throw Error("{}: {} must be a parameter of {}, but @{} is {}", scan, role, type, global.name,
                global.type);
  }
}

// A library runs a stock cell in place of its body, and trusts these shapes.
void verify_stock_cell(const Module& module, const Node& scan) {
  const std::string& cell = scan.text("stock");
  if (cell != "lstm" && cell != "gru") throw Error("{}: a stock cell is lstm or gru", scan);
  const size_t carries = cell == "lstm" ? 2 : 1;
  const int64_t gates = cell == "lstm" ? 4 : 3;

  const Values& arguments = scan.body->arguments();
  const Values& yields = scan.body->yields;
  const bool has_bools = arguments.size() == carries + 2;
  if (scan.integer("carries") != static_cast<int64_t>(carries) || yields.size() != carries + 1 ||
      (has_bools ? yields.back().type() != yields.front().type()
                 : arguments.size() != carries + 1 || yields.back() != yields.front())) {
    throw Error("{}: a stock {} has {} carries and one sequence, and emits h", scan, cell, carries);
  }
  const Type& h = arguments.front().type();
  const Type& x = arguments[carries].type();
  if (h.rank() != 2 || x.rank() != 2 || !h.is_float() || h.dtype != x.dtype ||
      h.shape[0] != x.shape[0] || arguments[carries - 1].type() != h) {
    throw Error("{}: a stock {} cannot carry {} over steps of {}", scan, cell, h, x);
  }
  if ((has_bools || scan.has("resets")) &&
      arguments.back().type() != Type{DType::kBool, {h.shape[0]}}) {
    throw Error("{}: a stock {}'s second sequence must have a bool for each row", scan, cell);
  }
  const Dim rows = h.shape[1] * gates;
  require_parameter(module, scan, "weight_ih", {h.dtype, {rows, x.shape[1]}});
  require_parameter(module, scan, "weight_hh", {h.dtype, {rows, h.shape[1]}});
  require_parameter(module, scan, "bias_ih", {h.dtype, {rows}});
  require_parameter(module, scan, "bias_hh", {h.dtype, {rows}});
}

// Later stages trust what a pass has made or noted, without checking it again.
void refuse_compilers_own(const Node& node) {
  if (node.is(kPartialProducts) || node.is(kPartialSoftmax) || node.is(kCudnnLayer) ||
      node.is(kCudnnLayerGradient) || is_collective(node)) {
    throw Error("{}: this op is for the compiler alone", node);
  }
  for (const char* note :
       {"chunk_rows", "half", "knob", "quantized", "reason", "strategy", "teams", "terms"}) {
    if (node.has(note)) throw Error("{}: the attribute {} is for the compiler alone", node, note);
  }
}

void verify_nodes(const Module& module, const Region& region) {
  for (const Node& node : region.nodes) {
    refuse_compilers_own(node);
    if (!node.is(kScan)) continue;
    if (node.has("stock")) verify_stock_cell(module, node);
    verify_nodes(module, *node.body);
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
    if (global.kind == Global::Kind::kDerived) {
      throw Error("@{} is derived, which is for the compiler alone", global.name);
    }
  }
  TensorNames tensors(module);
  for (const Function& function : module.functions) {
    try {
      if (function.name == kRefreshFunction) throw Error("this name is for the compiler alone");
      tensors.add(function);
      verify_nodes(module, function.body);
    } catch (const Error& error) {
      throw Error("in @{}: {}", function.name, error.what());
    }
  }
}

}  // namespace lmc
