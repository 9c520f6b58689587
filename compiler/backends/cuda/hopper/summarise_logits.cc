#include "compiler/backends/cuda/hopper/summarise_logits.h"

#include <algorithm>

#include "compiler/analysis/dead_code.h"
#include "compiler/ir/rewrite.h"
#include "compiler/ops/checks.h"
#include "compiler/ops/contraction.h"
#include "compiler/ops/ops.h"
#include "compiler/passes/pass.h"
#include "support/arithmetic.h"

namespace lmc {
namespace {

// With less, the kernel's tiles would be part empty, or too few to occupy the GPU.
constexpr int64_t kLeastRows = 128;
constexpr int64_t kLeastLogits = 128 * kLeastRows * kSoftmaxPart;
// The kernel copies 16 bytes at a time, from offsets of 32 bits.
constexpr int64_t kAlignedTerms = 8;
constexpr int64_t kMostOperandElements = int64_t{1} << 30;

/// x @ transpose(w) + bias. Padding may have given w more rows than there are logits, and x and w
/// columns of zeros past `terms`.
struct Linear {
  Value x, w, bias;
  int64_t terms;
};

bool reduces_rows(const Node* node, const OpDef& op) {
  return node && node->is(op) && node->axes("axes") == Axes{node->operand(0).rank() - 1};
}

class Summariser {
 public:
  explicit Summariser(Function& function) : users_(find_users(function.body)) {}

  void try_at(const Node& total) {
    if (!reduces_rows(&total, kReduceSum)) return;
    const Node* exponent = private_to_its_user(total.operand(0), kExp);
    const Node* gaps = exponent ? private_to_its_user(exponent->operand(0), kSubtract) : nullptr;
    if (!gaps) return;
    const Value logits = gaps->operand(0);
    const Node* largest = row_maximum(gaps->operand(1), logits);
    const std::optional<Linear> linear = as_linear(logits);
    if (!largest || !linear || !suits_tiles(*linear, logits)) return;
    const auto is_known = [&](const Node* user) {
      return user == gaps || user == largest || (user && user->is(kPick));
    };
    if (std::ranges::all_of(users_.at(logits), is_known)) summarise(*linear, *largest, total);
  }

  const ValueMap& replacements() const { return replacements_; }

 private:
  const Node* private_to_its_user(Value value, const OpDef& op) const {
    return users_.contains(value) && users_.at(value).size() == 1 ? value.made_by(op) : nullptr;
  }

  // The node that takes each row's maximum, if `spread` repeats that along the row.
  static const Node* row_maximum(Value spread, Value logits) {
    const Node* repeat = spread.made_by(kBroadcast);
    const Node* column = repeat ? repeat->operand(0).made_by(kReshape) : nullptr;
    if (!column || column->result().shape() != joined(without_last(logits.shape()), {1}))
      return nullptr;
    const Node* largest = column->operand(0).node();
    return reduces_rows(largest, kReduceMax) && largest->operand(0) == logits ? largest : nullptr;
  }

  std::optional<Linear> as_linear(Value y) const {
    Value bias;
    if (const Node* sum = y.made_by(kAdd)) {
      const Node* spread = sum->operand(1).made_by(kBroadcast);
      if (!spread || spread->operand(0).shape() != Shape{y.shape().back()}) return std::nullopt;
      bias = spread->operand(0);
      y = sum->operand(0);
      if (users_.at(y).size() != 1) return std::nullopt;
    }
    if (const Node* part = y.made_by(kSlice)) {
      if (part->integer("axis") != y.rank() - 1 || part->integer("start") != 0) return std::nullopt;
      y = part->operand(0);
      if (users_.at(y).size() != 1) return std::nullopt;
    }
    const Node* product = y.type().elements().is_static() ? matmul_of(y) : nullptr;
    const Node* turned = product ? product->operand(1).made_by(kTranspose) : nullptr;
    if (!turned || turned->axes("permutation") != Axes{1, 0} ||
        !turned->result().shape()[0].is_static())
      return std::nullopt;
    const int64_t terms = product->notes.terms.value_or(turned->result().shape()[0].extent());
    return Linear{product->operand(0), turned->operand(0), bias, terms};
  }

  static bool suits_tiles(const Linear& linear, Value logits) {
    const auto count = [](Value value) { return value.type().elements().extent(); };
    const int64_t classes = logits.shape().back().extent();
    const int64_t depth = linear.w.shape()[1].extent();
    return linear.x.dtype() == DType::kBF16 && depth > 0 && depth % kAlignedTerms == 0 &&
           count(logits) >= kLeastLogits && classes >= kSoftmaxPart &&
           count(logits) / classes >= kLeastRows &&
           std::max(count(linear.x), count(linear.w)) <= kMostOperandElements;
  }

  void summarise(const Linear& linear, const Node& largest, const Node& total) {
    const Value logits = largest.operand(0);
    const Dim classes = logits.shape().back();
    const auto point = InsertionPoint::after(logits);
    const Value w = slice(linear.w, 0, 0, classes);
    const Value bias = linear.bias ? linear.bias : zeros({DType::kF32, {classes}});
    const int64_t read_terms = round_up(linear.terms, kAlignedTerms);
    const Values parts =
        split(partial_softmax(linear.x, w, bias, read_terms).named(logits.name()), 2);
    const Value largest_logit = max(parts[0], {-1});
    const Value column = reshape(largest_logit, joined(largest_logit.shape(), {1}));
    replacements_[largest.result()] = largest_logit;
    replacements_[total.result()] = sum(parts[1] * exp(parts[0] - column), {-1});

    for (Node* user : users_.at(logits)) {
      if (!user->is(kPick)) continue;
      const InsertionPoint before(*user);
      const Value ids = user->operand(1);
      const Value terms = cast(linear.x, DType::kF32) * cast(gather(w, ids), DType::kF32);
      // These terms are added in another order, which must not lift a logit above the maximum.
      replacements_[user->result()] = minimum(sum(terms, {-1}) + gather(bias, ids), largest_logit);
    }
  }

  Users users_;
  ValueMap replacements_;
};

void run(Module& module, const CompileOptions& options) {
  if (!options.target.has_warpgroup_products()) return;
  for (Function& function : module.functions) summarise_logits(function);
}

const RegisteredPass kPass({
    .name = "summarise-logits",
    .summary = "take a softmax's maximum and sum from its product, tile by tile",
    .run = run,
});

}  // namespace

void summarise_logits(Function& function) {
  Summariser summariser(function);
  for (const Node& node : function.body.nodes) summariser.try_at(node);
  replace_uses(function.body, summariser.replacements());
  eliminate_dead_code(function.body);
}

}  // namespace lmc
