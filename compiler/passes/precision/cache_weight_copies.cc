#include "compiler/passes/precision/cache_weight_copies.h"

#include <algorithm>

#include "compiler/analysis/dead_code.h"
#include "compiler/analysis/node_kinds.h"
#include "compiler/analysis/weights.h"
#include "compiler/ir/rewrite.h"
#include "compiler/ops/ops.h"
#include "compiler/passes/pass.h"
#include "support/format.h"

namespace lmc {
namespace {

bool is_plain_view(const Node& node) { return is_view(node) && !node.is(kBroadcast); }

bool are_same_steps(const Node& a, const Node& b) {
  return &a.op() == &b.op() && same_attributes(a.attributes, b.attributes) &&
         a.result().type() == b.result().type() &&
         std::ranges::equal(a.operands, b.operands,
                            [](Value x, Value y) { return are_same_steps(*x.node(), *y.node()); });
}

/// The steps that lead from loads to `copy`, taken from `source` instead, if there is one.
Value repeat_steps(Value copy, Value source = {}) {
  const Node& node = *copy.node();
  if (node.is(kLoad)) return source ? source : load(node.text("global"), copy.type());
  ValueMap map;
  for (Value operand : node.operands) map[operand] = repeat_steps(operand, source);
  return clone(node, map).result();
}

class CopyCache {
 public:
  explicit CopyCache(Module& module) : module_(module), fixed_(module) {}

  void run() {
    for (Function& function : module_.functions) load_copies(function);
    for (Function& function : module_.functions) store_copies(function);
    if (!copies_.empty()) add_refresh_function();
    for (Function& function : module_.functions) eliminate_dead_code(function.body);
  }

 private:
  struct Copy {
    std::string name;
    std::string parameter;  // the first of a joined copy, none of which is ever stored
    Value example;
  };

  // Writing a joined copy would slow an update, so only fixed weights get one.
  bool joins_weights(const Node& node) const {
    return node.is(kConcat) && fixed_.contains(node.result());
  }

  bool converts(const Node& node) const {
    return node.is(kCast) || node.is(kPad) ||
           (joins_weights(node) && is_short_float(node.result().dtype()));
  }

  /// The first load that `value` comes from through conversions and views alone, or null.
  const Node* load_behind(Value value) const {
    const Node* node = value.node();
    if (!node || node->is(kLoad)) return node;
    return converts(*node) || joins_weights(*node) || is_plain_view(*node)
               ? load_behind(node->operand(0))
               : nullptr;
  }

  bool is_only_converted(Value value, Users& users) const {
    return std::ranges::all_of(users[value], [&](const Node* user) {
      return user && (converts(*user) ||
                      (is_plain_view(*user) && is_only_converted(user->result(), users)));
    });
  }

  void load_copies(Function& function) {
    Users users = find_users(function.body);
    ValueMap loads;
    for (Node& node : function.body.nodes) {
      const Node* source = converts(node) ? load_behind(node.result()) : nullptr;
      if (!source || module_.global(source->text("global")).kind != Global::Kind::kParameter)
        continue;
      const Value value = node.result();
      if (is_only_converted(value, users)) continue;
      const InsertionPoint point(node);
      loads[value] =
          load(copy_for(value, source->text("global")), value.type()).named(value.name());
    }
    replacements_.emplace_back(&function.body, std::move(loads));
  }

  std::string copy_for(Value value, const std::string& parameter) {
    for (const Copy& copy : copies_) {
      if (are_same_steps(*copy.example.node(), *value.node())) return copy.name;
    }
    std::string name;
    for (int number = 0;
         name.empty() || std::ranges::count(module_.globals, name, &Global::name) > 0; ++number) {
      name = strf("{}.copy{}", parameter, number);
    }
    module_.globals.push_back({name, Global::Kind::kDerived, value.type()});
    return copies_.emplace_back(Copy{name, parameter, value}).name;
  }

  void store_copies(Function& function) {
    for (Node& node : function.body.nodes) {
      if (!node.is(kStore)) continue;
      const InsertionPoint point(node);
      for (const Copy& copy : copies_) {
        if (copy.parameter == node.text("global"))
          store(copy.name, repeat_steps(copy.example, node.operand(0)));
      }
    }
  }

  void add_refresh_function() {
    Function& refresh = module_.functions.emplace_back();
    refresh.name = kRefreshFunction;
    const InsertionPoint end(refresh.body);
    for (const Copy& copy : copies_) store(copy.name, repeat_steps(copy.example));
    // Only now, as the examples must keep their steps until then.
    for (const auto& [region, loads] : replacements_) replace_uses(*region, loads);
  }

  Module& module_;
  FixedWeights fixed_;
  std::vector<Copy> copies_;
  std::vector<std::pair<Region*, ValueMap>> replacements_;
};

const RegisteredPass kPass({
    .name = "cache-weight-copies",
    .summary = "keep the 16-bit and padded copies of parameters between calls",
    .run = [](Module& module, const CompileOptions& /*options*/) { cache_weight_copies(module); },
});

}  // namespace

void cache_weight_copies(Module& module) { CopyCache(module).run(); }

}  // namespace lmc
