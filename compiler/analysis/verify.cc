#include "compiler/analysis/verify.h"

#include <algorithm>
#include <cmath>
#include <set>
#include <unordered_set>

#include "compiler/ir/names.h"
#include "compiler/ir/op_def.h"
#include "compiler/ops/ops.h"
#include "support/error.h"

namespace lmc {
namespace {

// More than any machine holds, and far enough from 2^63 that sums of sizes cannot overflow.
constexpr double kMaxBytes = 0x1p48;

void verify_name(std::string_view kind, std::string_view name) {
  if (!is_valid_name(name)) {
    throw Error("{} cannot be named {}: use letters, digits and _ . / : -", kind, quote(name));
  }
}

void verify_identifier(std::string_view kind, std::string_view name) {
  if (!is_identifier(name)) {
    throw Error("{} cannot be named {}: use a letter, then letters, digits and _", kind,
                quote(name));
  }
}

void verify_type(const Type& type, const Bindings& dimensions) {
  auto bytes = static_cast<double>(byte_size(type.dtype));
  for (const Dim& dim : type.shape) {
    const int64_t extent = dim.evaluate(dimensions);
    if (extent < 0) throw Error("{} has the negative extent {}", type, extent);
    bytes *= static_cast<double>(std::max<int64_t>(extent, 1));  // an empty tensor has strides too
  }
  if (bytes > kMaxBytes) throw LimitError("{} is too large for any machine", type);
}

void verify_fill(const Fill& fill, const Type& type) {
  const bool is_drawn = fill.kind == Fill::Kind::kUniform || fill.kind == Fill::Kind::kNormal;
  if (is_drawn && !(type.is_float() && std::isfinite(fill.a) && std::isfinite(fill.b))) {
    throw Error("a random fill needs a float type and finite numbers, not {} with {} and {}", type,
                fill.a, fill.b);
  }
  if (fill.kind == Fill::Kind::kUniform && fill.a > fill.b) {
    throw Error("the lower bound {} is above the upper bound {}", fill.a, fill.b);
  }
  if (fill.kind == Fill::Kind::kNormal && fill.b < 0) {
    throw Error("the deviation {} is negative", fill.b);
  }
  if (fill.kind == Fill::Kind::kSeed && type != Type{DType::kI64, {}}) {
    throw Error("a seed must be i64[], not {}", type);
  }
  if (fill.kind == Fill::Kind::kConstant && !can_hold(type.dtype, fill.a)) {
    throw Error("{} cannot hold {}", type.dtype, fill.a);
  }
}

class FunctionVerifier {
 public:
  explicit FunctionVerifier(const Module& module) : module_(module) {}

  void verify_function(const Function& function) {
    if (function.output_names.size() != function.body.yields.size()) {
      throw Error("{} values are returned under {} names", function.body.yields.size(),
                  function.output_names.size());
    }
    for (const std::string& name : function.output_names) verify_name("an output", name);
    verify_region(function.body, nullptr, 0);
  }

 private:
  void verify_region(const Region& region, const Node* owner, int depth) {
    if (depth > kMaxScanDepth) throw LimitError("scans nest more than {} deep", kMaxScanDepth);
    if (region.owner != owner) throw Error("a body does not point to the node that owns it");
    define(region.arguments());
    for (const Node& node : region.nodes) {
      if (node.parent() != &region) throw Error("{} is in another node's region", node.op().name);
      verify_node(node, depth);
    }
    require_visible(region.yields, owner ? "yield" : "return");

    for (Value argument : region.arguments()) visible_.erase(argument);
    for (const Node& node : region.nodes) {
      for (Value result : node.results()) visible_.erase(result);
    }
  }

  void verify_node(const Node& node, int depth) {
    require_visible(node.operands, node.op().name);
    if (node.body) verify_region(*node.body, &node, depth + 1);
    define(node.results());
    for (const auto& [name, attribute] : node.attributes) {
      verify_identifier("an attribute", name);
      if (const Dim* dim = std::get_if<Dim>(&attribute)) dim->evaluate(module_.dimensions);
    }
    verify_results(node);
    if (node.is(kLoad) || node.is(kStore)) verify_access(node, depth);
  }

  static void verify_results(const Node& node) {
    const std::vector<Type> types = node.op().infer(node);
    if (types.size() != node.results().size()) {
      throw Error("{}: gives {} results, not {}", node, types.size(), node.results().size());
    }
    for (Value result : node.results()) {
      if (result.type() != types[result.index()]) {
        throw Error("{}: gives {}, not {}", node, types[result.index()], result.type());
      }
    }
  }

  void verify_access(const Node& node, int depth) {
    const Global& global = module_.global(node.text("global"));
    if (depth > 0) throw Error("{}: a scan's body cannot reach @{}", node, global.name);
    const Type& type = (node.is(kLoad) ? node.result() : node.operand(0)).type();
    if (type != global.type) {
      throw Error("{}: @{} is {}, not {}", node, global.name, global.type, type);
    }
    if (node.is(kStore) && !stored_.insert(&global).second) {
      throw Error("@{} is stored twice", global.name);
    }
  }

  void define(const Values& values) {
    for (Value value : values) {
      if (!value.name().empty()) verify_name("a value", value.name());
      verify_type(value.type(), module_.dimensions);
      visible_.insert(value);
    }
  }

  // A value that is not visible may dangle, so the message cannot name it.
  void require_visible(const Values& values, std::string_view user) const {
    for (size_t i = 0; i < values.size(); ++i) {
      if (!visible_.contains(values[i])) {
        throw Error("{}: operand {} is not defined at this point", user, i);
      }
    }
  }

  const Module& module_;
  std::unordered_set<Value> visible_;
  std::set<const Global*> stored_;
};

template <class Items, class Check>
void verify_each(const Items& items, std::string_view kind, const Check& check) {
  std::set<std::string_view> names;
  for (const auto& item : items) {
    verify_name(kind, item.name);
    if (!names.insert(item.name).second) throw Error("@{} is defined twice", item.name);
    try {
      check(item);
    } catch (const LimitError& error) {
      throw LimitError("in @{}: {}", item.name, error.what());
    } catch (const Error& error) {
      throw Error("in @{}: {}", item.name, error.what());
    }
  }
}

}  // namespace

void verify(const Module& module) {
  for (const auto& [name, extent] : module.dimensions) {
    verify_identifier("a dimension", name);
    if (name == "inf" || name == "nan") throw Error("'{}' is a number, not a dimension", name);
    if (extent < 0) throw Error("the dimension '{}' has the negative extent {}", name, extent);
  }
  for (const auto& [name, value] : module.properties) verify_name("a property", name);
  verify_each(module.globals, "a parameter or state", [&](const Global& global) {
    verify_type(global.type, module.dimensions);
    verify_fill(global.fill, global.type);
  });
  verify_each(module.functions, "an entry point", [&](const Function& function) {
    FunctionVerifier(module).verify_function(function);
  });
}

}  // namespace lmc
