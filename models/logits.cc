#include "models/logits.h"

#include <algorithm>
#include <optional>
#include <unordered_map>

#include "compiler/ir/rewrite.h"
#include "compiler/ops/ops.h"
#include "support/error.h"

namespace lmc::models {
namespace {

/// Keeps the logarithm of a probability that has underflowed, and its gradient, finite.
constexpr double kLeastProbability = 1e-30;

/// What a value is known to hold.
struct Scores {
  enum class Kind {
    kProbabilities,
    kLogProbabilities,
    kSigmoids,
    kAltered,  ///< probabilities that were combined with something else, element by element
  };
  Kind kind;
  std::optional<int64_t> axis;  ///< that of the classes, while one axis has them all
};
using enum Scores::Kind;

/// Whether each of its elements is one of its first operand's.
bool only_moves(const Node& node) {
  const bool is_copy = node.is(kCast) || node.is(kStopGradient);
  return (is_copy || node.op().kind == OpKind::kView || node.is(kGather)) &&
         node.result().type().is_float() && node.operand(0).type().is_float();
}

Value before_moves(Value value) {
  while (value.node() != nullptr && only_moves(*value.node())) value = value.node()->operand(0);
  return value;
}

/// The operand of the `op` that made the value, or null. A null value gives null too.
Value argument_of(const OpDef& op, Value value) {
  const Node* node = value ? before_moves(value).made_by(op) : nullptr;
  return node != nullptr ? node->operand(0) : Value();
}

bool is_constant(Value value) { return before_moves(value).made_by(kConstant) != nullptr; }

/// The sum that the value is, but for a constant that keeps it from 0.
const Node* as_sum(Value value) {
  value = before_moves(value);
  const Node* guard = value.made_by(kAdd) ? value.made_by(kAdd) : value.made_by(kMaximum);
  if (guard != nullptr && is_constant(guard->operand(1))) value = before_moves(guard->operand(0));
  return value.made_by(kReduceSum);
}

/// `weights / sum(weights)`, or `z - log(sum(exp(z)))`.
struct Normalisation {
  Scores scores;
  Value logits;  ///< null unless the weights are exponentials
};

std::optional<Normalisation> as_normalisation(const Node& node) {
  if (node.operands.size() != 2) return std::nullopt;
  const Value left = node.operand(0);
  Value total = node.operand(1);
  if (node.is(kSubtract)) {
    total = argument_of(kLog, total);
  } else if (node.is(kMultiply)) {
    const Node* reciprocal = before_moves(total).made_by(kDivide);
    total = reciprocal && is_constant(reciprocal->operand(0)) ? reciprocal->operand(1) : Value();
  } else if (!node.is(kDivide)) {
    return std::nullopt;
  }
  const Node* sum = total ? as_sum(total) : nullptr;
  if (sum == nullptr) return std::nullopt;
  const auto exponent = [](Value x) { return x.made_by(kExp) ? x.node()->operand(0) : Value(); };
  const Value logits = node.is(kSubtract) ? left : exponent(left);
  const bool sums_weights = !node.is(kSubtract) && sum->operand(0) == left;
  if (!sums_weights && !(logits && exponent(sum->operand(0)) == logits)) return std::nullopt;
  const Axes& axes = sum->axes("axes");
  return Normalisation{{node.is(kSubtract) ? kLogProbabilities : kProbabilities,
                        axes.size() == 1 ? std::optional(axes[0]) : std::nullopt},
                       logits};
}

/// Follows each normalisation through a region.
class Analysis {
 public:
  explicit Analysis(const Region& region) { add(region); }

  std::optional<Scores> find(Value value) const {
    const auto found = known_.find(value);
    return found == known_.end() ? std::nullopt : std::optional(found->second);
  }

 private:
  void add(const Region& region) {
    for (const Node& node : region.nodes) {
      if (node.body) {
        add_scan(node);
      } else if (const std::optional<Scores> scores = infer(node)) {
        known_.emplace(node.result(), *scores);
      }
    }
  }

  void add_scan(const Node& scan) {
    add(*scan.body);
    for (const Value result : scan.results()) {
      const Value yielded = scan.body->yields[result.index()];
      std::optional<Scores> scores = find(yielded);
      if (!scores) continue;
      if (scores->axis) *scores->axis += result.rank() - yielded.rank();
      known_.emplace(result, *scores);
    }
  }

  std::optional<Scores> infer(const Node& node) const {
    if (node.operands.empty() || node.results().size() != 1) return std::nullopt;
    if (const auto normalisation = as_normalisation(node)) return normalisation->scores;
    if (node.is(kSigmoid)) return Scores{kSigmoids};
    const std::optional<Scores> first = find(node.operand(0));
    if (only_moves(node) || node.has("axes") || node.is(kConcat)) {
      return first ? moved(node, *first) : std::nullopt;
    }
    if (first && node.is(kLog) && first->kind == kProbabilities) {
      return Scores{kLogProbabilities, first->axis};
    }
    if (first && node.is(kExp) && first->kind == kLogProbabilities) {
      return Scores{kProbabilities, first->axis};
    }
    return node.op().is_elementwise() && !node.is(kLog) ? combined(node) : std::nullopt;
  }

  std::optional<Scores> moved(const Node& node, Scores scores) const {
    // A sum along the classes is a weighted mean, as in attention, and may be anything.
    const bool drops_classes =
        node.has("axes") && (!scores.axis || std::ranges::count(node.axes("axes"), *scores.axis));
    const auto is_alike = [&](Value part) { return find(part) && find(part)->kind == scores.kind; };
    if (drops_classes || (node.is(kConcat) && !std::ranges::all_of(node.operands, is_alike))) {
      return std::nullopt;
    }
    if (scores.axis) scores.axis = axis_map(node, 0)[*scores.axis].to;
    return scores;
  }

  /// Mixing, masking and clipping keep probabilities what they are.
  std::optional<Scores> combined(const Node& node) const {
    std::optional<int64_t> axis;
    bool is_mixture = node.is(kAdd) || node.is(kMultiply) || node.is(kDivide) ||
                      node.is(kMaximum) || node.is(kMinimum) || node.is(kSelect);
    for (const Value operand : node.operands) {
      const std::optional<Scores> scores = find(operand);
      if (scores && (scores->kind == kProbabilities || scores->kind == kAltered)) {
        axis = std::max(axis, scores->axis);
        is_mixture &= scores->kind == kProbabilities;
      } else {
        is_mixture &= is_share(operand);
      }
    }
    if (!axis || !node.result().type().is_float()) return std::nullopt;
    return Scores{is_mixture ? kProbabilities : kAltered, axis};
  }

  /// A constant, a mask, a gate or its complement.
  static bool is_share(Value value) {
    value = before_moves(value);
    const Node* difference = value.made_by(kSubtract);
    if (difference && is_constant(difference->operand(0))) {
      value = before_moves(difference->operand(1));
    }
    const Node* cast = value.made_by(kCast);
    return is_constant(value) || value.made_by(kSigmoid) ||
           (cast != nullptr ? cast->operand(0) : value).dtype() == DType::kBool;
  }

  std::unordered_map<Value, Scores> known_;
};

/// The value that the output's last function took, moved as the output was. Null if there is none.
Value before_last_function(Value output) {
  std::vector<const Node*> moves;
  Value inner;
  for (const Node* node = output.node(); node != nullptr; node = node->operand(0).node()) {
    if (const std::optional<Normalisation> normalisation = as_normalisation(*node)) {
      inner = normalisation->logits;
    } else if (node->is(kExp) || node->is(kSigmoid)) {
      inner = node->operand(0);
    } else if (only_moves(*node)) {
      moves.push_back(node);
      continue;
    } else if (node->is(kLog)) {
      continue;
    }
    break;
  }
  for (auto move = moves.rbegin(); inner && move != moves.rend(); ++move) {
    ValueMap map{{(*move)->operand(0), inner}};
    inner = clone(**move, map).result();
  }
  return inner;
}

Value two_classes(Value logit) { return concat({zeros(logit.type()), logit}); }

}  // namespace

Value logits_of(Value output, const std::string& name) {
  const std::optional<Scores> scores = Analysis(*output.region()).find(output);
  const bool has_one_column = output.shape().back() == 1;
  if (!scores) {
    if (argument_of(kExp, output)) return before_last_function(output);
    return has_one_column ? two_classes(output) : output;
  }
  const auto refusal = [&name](std::string_view cause, std::string_view cure) {
    return Error("cross-entropy cannot score '{}': {}\n  to fix: {}", name, cause, cure);
  };
  const Value inner = before_last_function(output);
  if (scores->kind == kSigmoids) {
    if (has_one_column && inner) return two_classes(inner);
    throw refusal("it comes from a Sigmoid, so its last axis is no choice among classes",
                  "use --loss mse, or end the model in logits, or for two classes in one column");
  }
  if (scores->kind == kAltered) {
    throw refusal("it is computed from a Softmax, and is neither logits nor probabilities",
                  "end the model in the logits or in their Softmax");
  }
  if (scores->axis != output.rank() - 1 || has_one_column) {
    throw refusal(
        "its last axis must hold all the classes, but its Softmax does not run along that",
        "end the model in the logits or their Softmax, with two or more classes last");
  }
  if (inner) return inner;
  return scores->kind == kProbabilities ? log(maximum(widened(output), kLeastProbability)) : output;
}

}  // namespace lmc::models
