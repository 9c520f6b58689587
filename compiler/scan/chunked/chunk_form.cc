#include "compiler/scan/chunked/chunk_form.h"

#include <cmath>

#include "compiler/analysis/constants.h"
#include "compiler/analysis/dataflow.h"
#include "compiler/analysis/node_kinds.h"
#include "compiler/ir/rewrite.h"
#include "compiler/ops/ops.h"

namespace lmc {
namespace {

constexpr double kLeastDecay = 1e-30;

bool keeps_signs(const Node& node) {
  return only_rearranges(node) ||
         (node.op().is_elementwise() && node.op().linear != Linear::kNowhere && !node.is(kNegate) &&
          !node.is(kSubtract));
}

Value exponent_of(Value decay) {
  const Node* node = decay.node();
  if (const std::optional<double> number = constant_value(decay))
    return constant(*number < kLeastDecay ? kLogOfZero : std::log(*number), decay.type());
  if (decay.made_by(kExp)) return node->operand(0);
  if (decay.made_by(kMultiply))
    return exponent_of(node->operand(0)) + exponent_of(node->operand(1));
  if (decay.made_by(kSelect))
    return select(node->operand(0), exponent_of(node->operand(1)), exponent_of(node->operand(2)));
  if (node && is_view(*node))
    return create(node->op(), {exponent_of(node->operand(0))}, node->attributes, decay.type())
        .result();
  const Value is_zero = decay < kLeastDecay;
  return select(is_zero, kLogOfZero, log(select(is_zero, 1, decay)));
}

Value product_of(Value a, Value b) { return a && b ? a * b : a ? a : b; }

/// What a vector of the standard shape repeats along the keys, or null.
Value repeated_number(Value x) {
  if (const std::optional<double> number = constant_value(x))
    return constant(*number, {x.dtype(), Shape(x.rank(), 1)});
  if (!varies_by_key(x)) return x;
  const Node* node = x.made_by(kBroadcast);
  return node && node->operand(0).rank() == x.rank() ? repeated_number(node->operand(0)) : Value();
}

/// Leaves a vector that the result scales to what it was. Null is 1.
Value take_out_scale(Value& x) {
  const Node* node = x.node();
  if (!node || !node->op().is_elementwise()) return {};
  const auto leave = [&](size_t operand, Value scale) {
    x = node->operand(operand);
    return product_of(take_out_scale(x), scale);
  };
  const auto minus_one = [&] { return constant(-1, {x.dtype(), Shape(x.rank(), 1)}); };
  if (node->is(kNegate)) return leave(0, minus_one());
  if (node->is(kSubtract) && is_zero(base_of(node->operand(0)))) return leave(1, minus_one());
  if (!node->is(kMultiply)) return {};
  for (const size_t place : {0, 1}) {
    if (const Value number = repeated_number(node->operand(place))) return leave(1 - place, number);
  }
  return {};
}

}  // namespace

ChunkForm ChunkForm::of(const LinearForm& form, bool reverse) {
  const Value exponent = exponent_of(form.decay);
  ChunkForm chunk{.log_decay = select(exponent < kLogOfZero, kLogOfZero, exponent),
                  .has_vector_decay = varies_by_key(form.decay),
                  .reverse = reverse};
  const auto scale_of = [&](Value& x) {
    return x && !chunk.has_vector_decay && varies_by_key(x) ? take_out_scale(x) : Value();
  };
  for (auto [key, row] : form.outers) {
    const Value of_key = scale_of(key);
    const Value scale = row.query ? product_of(scale_of(row.query), of_key) : Value();
    chunk.outers.push_back({key, {row.query, scale, scaled(of_key, row.value)}});
  }
  for (LinearForm::Read read : form.reads) {
    const Value scale = scale_of(read.row.query);
    chunk.reads.push_back({{read.row.query, scale, read.row.value}, read.reached, read.is_of_next});
  }
  return chunk;
}

void ChunkForm::each(const std::function<void(Value&, Width)>& visit) {
  using enum Width;
  const auto take = [&](Value& x, Width width) {
    if (x) visit(x, width);
  };
  const auto take_row = [&](Row& row) {
    take(row.query, kKeys);
    take(row.scale, kOne);
    take(row.value, kValues);
  };
  take(log_decay, has_vector_decay ? kKeys : kOne);
  for (Outer& outer : outers) {
    take(outer.key, kKeys);
    take_row(outer.row);
  }
  for (Read& read : reads) {
    take_row(read.row);
    take(read.reached, kOne);
  }
}

bool is_exponential(Value decay) {
  const auto is = [](Value x, double number) { return constant_value(base_of(x)) == number; };
  bool is_so = true;
  reachable({decay}, [&](Value x) -> Values {
    if (x.dtype() == DType::kBool || x.made_by(kExp) || x.made_by(kSigmoid) ||
        constant_value(x).value_or(-1) >= 0)
      return {};
    const Node* node = x.node();
    if (x.made_by(kSubtract)) {
      if (is(node->operand(1), 0)) return {node->operand(0)};
      is_so &= is(node->operand(0), 1) && base_of(node->operand(1)).made_by(kSigmoid);
      return {};
    }
    is_so &=
        node ? keeps_signs(*node) : x.region()->owner && sequence_of(Scan(*x.region()->owner), x);
    return is_so ? sources(x) : Values();
  });
  return is_so;
}

}  // namespace lmc
