#include "compiler/passes/precision/narrow_results.h"

#include <algorithm>

#include "compiler/analysis/dead_code.h"
#include "compiler/analysis/node_kinds.h"
#include "compiler/ir/rewrite.h"
#include "compiler/ops/contraction.h"
#include "compiler/ops/ops.h"
#include "compiler/ops/scan.h"
#include "compiler/passes/pass.h"

namespace lmc {
namespace {

bool is_stack_on_chip(Value x) {
  const Node* scan = base_of(x).made_by(kScan);
  return scan && is_on_chip(*scan) && x.dtype() == DType::kF32;
}

/// Whether it adds what two kernels have found of one gradient.
bool adds_parts(const Node& node) {
  return node.is(kAdd) && std::ranges::all_of(node.operands, [](Value x) {
           const Node* source = base_of(x).node();
           return source && (is_stack_on_chip(x) || sums_few_parts(*source));
         });
}

class Narrower {
 public:
  Narrower(Region& body, DType narrow) : body_(body), narrow_(narrow), users_(find_users(body)) {}

  void run() {
    std::vector<Node*> nodes;
    for (Node& node : body_.nodes) nodes.push_back(&node);
    for (Node* node : nodes) {
      const InsertionPoint before(*node);
      if (node->is(kScan)) {
        widen_in_body(Scan(*node));
      } else if (may_narrow(*node)) {
        add_twin(*node, node->operands, node->operand(0).dtype());
      } else if (sums_few_parts(*node) && node->result().dtype() == DType::kF32 &&
                 ends_in_scans_and_casts(node->result())) {
        node->operands[0] = widened(cast(node->operand(0), narrow_));
      } else if (adds_parts(*node) && ends_in_scans_and_casts(node->result())) {
        for (Value& x : node->operands) x = is_stack_on_chip(x) ? widened(cast(x, narrow_)) : x;
      } else if (only_rearranges(*node) && std::ranges::all_of(node->operands, has_twin())) {
        Values operands = node->operands;
        for (Value& x : operands) x = twins_.at(x);
        add_twin(*node, operands, operands[0].dtype());
      }
    }
    replace_uses(body_, widened_);
    eliminate_dead_code(body_);
  }

 private:
  std::function<bool(Value)> has_twin() const {
    return [this](Value x) { return twins_.contains(x); };
  }

  bool may_narrow(const Node& node) {
    return is_matmul(node) && is_opaque(node) && node.operand(0).dtype() == narrow_ &&
           ends_in_scans_and_casts(node.result());
  }

  bool ends_in_scans_and_casts(Value value) {
    return std::ranges::all_of(users_[value], [&](const Node* user) {
      if (!user || user->parent() != &body_) return false;
      if (user->is(kCast)) return user->result().dtype() == narrow_;
      if (user->is(kScan)) {
        const auto place = std::ranges::find(user->operands, value);
        return place - user->operands.begin() >= user->integer("carries");
      }
      return (only_rearranges(*user) || user->is(kAdd) || user->is(kMultiply)) &&
             ends_in_scans_and_casts(user->result());
    });
  }

  void add_twin(const Node& node, const Values& operands, DType dtype) {
    const Value result = node.result();
    Node& twin = create(node.op(), operands, node.attributes, Type{dtype, result.shape()});
    twin.notes = node.notes;
    twin.notes.is_narrow = is_matmul(node);
    twin.result().definition()->type.dtype = dtype;
    twins_[result] = twin.result().named(result.name());
    widened_[result] = cast(twin.result(), result.dtype());
  }

  void widen_in_body(Scan scan) {
    const InsertionPoint start(scan.body(), scan.body().nodes.begin());
    for (size_t i = scan.sequence_count(); i-- > 0;) {
      const Value wide = scan.slice(i);
      if (!twins_.contains(scan.sequence(i))) continue;
      const Value narrow = scan.add_sequence(twins_.at(scan.sequence(i))).named(wide.name());
      replace_uses(scan.body(), {{wide, cast(narrow, wide.dtype())}});
    }
  }

  Region& body_;
  DType narrow_;
  Users users_;
  ValueMap twins_;  // the same value in 16 bits
  ValueMap widened_;
};

void run(Module& module, const CompileOptions& options) {
  const std::optional<DType> dtype = short_type_of(options.precision);
  if (!dtype || !options.is_stateless) return;
  for (Function& function : module.functions) narrow_results(function, *dtype);
}

const RegisteredPass kPass({
    .name = "narrow-results",
    .summary = "in a stateless plan, have 16-bit matmuls give 16 bits to scans",
    .run = run,
});

}  // namespace

void narrow_results(Function& function, DType dtype) { Narrower(function.body, dtype).run(); }

}  // namespace lmc
