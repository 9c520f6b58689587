#include "compiler/analysis/stock_cell.h"

#include <algorithm>

#include "compiler/analysis/step_algebra.h"
#include "compiler/ops/contraction.h"
#include "compiler/ops/ops.h"

namespace lmc {
namespace {

using Polynomial = StepAlgebra::Polynomial;
using Term = StepAlgebra::Term;

/// One gate's share of a weight or a bias: `hidden` indices from `start` on, along `axis`.
struct Block {
  Value source;
  int64_t axis = 0;
  Dim start;
};

/// A gate before its function: x W' + h R' + biases.
struct Gate {
  std::optional<Block> weight_ih;
  std::optional<Block> weight_hh;
  std::vector<Block> bias_ih;
  std::vector<Block> bias_hh;
};

/// The argument of a sigmoid or a tanh, or null.
Value argument_of(const OpDef& function, Value value) {
  return value && value.made_by(function) ? value.node()->operand(0) : Value();
}

/// The other factor of the monomial `sign * known * other`, or null.
Value beside(const StepAlgebra::Monomial& monomial, double sign, const auto& is_known) {
  if (monomial.coefficient != sign || monomial.factors.size() != 2) return {};
  if (is_known(monomial.factors[0])) return monomial.factors[1];
  return is_known(monomial.factors[1]) ? monomial.factors[0] : Value();
}

/// The same for whichever monomial has that form.
Value beside(const Polynomial& sum, double sign, Value known) {
  for (const auto& monomial : sum) {
    if (const Value other = beside(monomial, sign, [&](Value x) { return x == known; }))
      return other;
  }
  return {};
}

/// The first factor that is a tanh, or null.
Value find_tanh(const Polynomial& sum) {
  for (const auto& monomial : sum) {
    for (const Value factor : monomial.factors) {
      if (factor.made_by(kTanh)) return factor;
    }
  }
  return {};
}

Block block_of(Value source, int64_t axis, Dim start) {
  while (const Node* node = source.node()) {
    if (node->is(kTranspose)) {
      axis = node->axes("permutation")[axis];
    } else if (node->is(kSlice) && node->integer("axis") == axis) {
      start = start + node->dim("start");
    } else {
      break;
    }
    source = node->operand(0);
  }
  return {source, axis, start};
}

class Recognizer {
 public:
  explicit Recognizer(Scan scan) : scan_(scan), algebra_(scan) {}

  std::optional<StockLayer> recognize() {
    const size_t count = scan_.carry_count();
    if (count == 0 || count > 2) return {};
    const Type& state = scan_.carry(0).type();
    if (state.rank() != 2 || !state.is_float() || scan_.carry(count - 1).type() != state) return {};
    hidden_ = state.shape[1];
    if (!unmask_carries()) return {};
    if (count == 1 ? !is_gru() : !is_lstm(0, 1) && !is_lstm(1, 0)) return {};
    if (!emits_only(next_[carries_[0]])) return {};

    const InsertionPoint before(scan_.node());
    const StockCell cell{count == 1 ? StockCell::Kind::kGru : StockCell::Kind::kLstm,
                         weight(&Gate::weight_ih), weight(&Gate::weight_hh), bias(&Gate::bias_ih),
                         bias(&Gate::bias_hh)};
    return StockLayer{cell, sequence_of(x_), carries_, sequence_of(live_), sequence_of(handovers_)};
  }

 private:
  // The masks of lengths and resets.

  bool is_slice(Value value) const {
    return !value.node() && value.region() == &scan_.body() && value.index() >= scan_.carry_count();
  }

  Value sequence_of(Value slice) const {
    return slice ? scan_.node().operand(slice.index()) : Value();
  }

  /// If the value selects whole rows by a sequence of bools, that sequence's slice.
  Value mask_of(Value value) const {
    if (!value.made_by(kSelect)) return {};
    Value column = value.node()->operand(0);
    if (const Node* repeat = column.made_by(kBroadcast)) column = repeat->operand(0);
    const Node* stand = column.made_by(kReshape);
    const Dim& batch = value.shape()[0];
    if (!stand || column.shape() != Shape{batch, 1}) return {};
    const Value mask = stand->operand(0);
    return is_slice(mask) && mask.rank() == 1 ? mask : Value();
  }

  /// Takes off a mask, if there is one and `suits` what it selects otherwise.
  Value take_mask(Value& value, const auto& suits) const {
    const Value mask = mask_of(value);
    if (!mask || !suits(value.node()->operand(2))) return {};
    value = value.node()->operand(1);
    return mask;
  }

  bool unmask_carries() {
    for (size_t i = 0; i < scan_.carry_count(); ++i) {
      Value next = scan_.next(i);
      const Value live = take_mask(next, [&](Value other) { return other == scan_.carry(i); });
      const Value handovers = take_mask(next, [&](Value other) { return !algebra_.varies(other); });
      if (i > 0 && (live != live_ || handovers != handovers_)) return false;
      live_ = live;
      handovers_ = handovers;
      next_.push_back(algebra_.first(next));
    }
    return true;
  }

  bool emits_only(Value h) const {
    const auto is_zero = [this](Value value) {
      const auto terms = algebra_.terms(value);
      return terms && terms->empty();
    };
    for (size_t i = 0; i < scan_.emit_count(); ++i) {
      Value emit = scan_.emit(i);
      if (emit.type() != h.type()) return false;
      if (take_mask(emit, is_zero) != live_ || algebra_.first(emit) != h) return false;
    }
    return true;
  }

  // The equations.

  // c' = f c + i g, and h' = o tanh(c').
  bool is_lstm(size_t h, size_t c) {
    start_over({h, c});
    const auto memory = algebra_.expand(next_[c]);
    const auto output = algebra_.expand(next_[h]);
    if (!memory || !output || memory->size() != 2 || output->size() != 1) return false;
    const Value g = find_tanh(*memory);
    const Value squashed = find_tanh(*output);
    return g && algebra_.first(argument_of(kTanh, squashed)) == next_[c] &&
           add_gate(argument_of(kSigmoid, beside(*memory, 1, g))) &&
           add_gate(argument_of(kSigmoid, beside(*memory, 1, scan_.carry(c)))) &&
           add_gate(argument_of(kTanh, g)) &&
           add_gate(argument_of(kSigmoid, beside(*output, 1, squashed)));
  }

  // h' = n - z n + z h, where n = tanh(x W' + b + r (h R' + b')).
  bool is_gru() {
    start_over({0});
    const auto sum = algebra_.expand(next_[0]);
    if (!sum || sum->size() != 3) return false;
    const Value n = find_tanh(*sum);
    const Value z = beside(*sum, 1, scan_.carry(0));
    const auto is_n = [n](const auto& each) {
      return each.coefficient == 1 && each.factors == Values{n};
    };
    if (!n || !z || beside(*sum, -1, n) != z || std::ranges::none_of(*sum, is_n)) return false;

    auto terms = algebra_.terms(argument_of(kTanh, n));
    if (!terms) return false;
    const auto reset = std::ranges::find_if(*terms, [&](const Term& term) {
      return term.value.made_by(kMultiply) && algebra_.varies(term.value);
    });
    if (reset == terms->end() || reset->value.type() != n.type()) return false;
    Values factors = reset->value.node()->operands;
    if (!factors[0].made_by(kSigmoid)) std::swap(factors[0], factors[1]);
    terms->erase(reset);
    const std::optional<Gate> outer = read_gate(terms);
    const std::optional<Gate> inner = read_gate(algebra_.terms(factors[1]));
    if (!outer || !outer->weight_ih || outer->weight_hh || !inner || !inner->weight_hh ||
        inner->weight_ih || !add_gate(argument_of(kSigmoid, factors[0])) ||
        !add_gate(argument_of(kSigmoid, z))) {
      return false;
    }
    gates_.push_back({outer->weight_ih, inner->weight_hh, outer->bias_ih, inner->bias_ih});
    return true;
  }

  void start_over(std::vector<size_t> carries) {
    carries_ = std::move(carries);
    gates_.clear();
    x_ = {};
  }

  /// Its biases all count as the input's.
  std::optional<Gate> read_gate(const std::optional<std::vector<Term>>& terms) {
    if (!terms) return {};
    const Value h = scan_.carry(carries_[0]);
    Gate gate;
    for (const auto& [value, start] : *terms) {
      if (value.rank() == 1 && !algebra_.varies(value)) {
        gate.bias_ih.push_back(block_of(value, 0, start));
        continue;
      }
      const Node* product = matmul_of(value);
      if (!product || algebra_.varies(product->operand(1))) return {};
      const Value left = product->operand(0);
      if (left != h && !is_input(left)) return {};
      std::optional<Block>& weight = left == h ? gate.weight_hh : gate.weight_ih;
      if (weight) return {};
      weight = block_of(product->operand(1), 1, start);
    }
    return gate;
  }

  bool is_input(Value value) {
    const Value h = scan_.carry(0);
    const bool fits = is_slice(value) && value.rank() == 2 && value.dtype() == h.dtype() &&
                      value.shape()[0] == h.shape()[0];
    if (fits && !x_) x_ = value;
    return fits && value == x_;
  }

  /// Both biases add to the same sum, so the first of a gate is the input's and the rest the
  /// state's.
  bool add_gate(Value sum) {
    std::optional<Gate> gate = sum ? read_gate(algebra_.terms(sum)) : std::nullopt;
    if (!gate || !gate->weight_ih || !gate->weight_hh) return false;
    if (gate->bias_ih.size() > 1) {
      gate->bias_hh.assign(gate->bias_ih.begin() + 1, gate->bias_ih.end());
      gate->bias_ih.resize(1);
    }
    gates_.push_back(*gate);
    return true;
  }

  // The weights, in front of the scan.

  /// A value that is the same in every step.
  Value outside(Value value) {
    if (!scan_.body().defines(value)) return value;
    if (!copies_.contains(value)) {
      for (const Value input : inputs(*value.node())) outside(input);
      clone(*value.node(), copies_);
    }
    return copies_.at(value);
  }

  Value rows_of(const Block& block, const Dim& count) {
    const Value part = slice(outside(block.source), block.axis, block.start, count);
    return block.axis == 0 ? part : transpose(part);
  }

  /// One block for each gate. If they follow one another in one tensor, that is all it takes.
  Value stack(const std::vector<Block>& blocks) {
    bool is_one_run = true;
    for (int64_t i = 0; const Block& block : blocks) {
      is_one_run &= block.source == blocks[0].source && block.axis == blocks[0].axis &&
                    block.start == blocks[0].start + hidden_ * i++;
    }
    if (is_one_run) return rows_of(blocks[0], hidden_ * std::ssize(blocks));
    Values parts;
    for (const Block& block : blocks) parts.push_back(rows_of(block, hidden_));
    return concat(parts, 0);
  }

  Value weight(std::optional<Block> Gate::*which) {
    std::vector<Block> blocks;
    for (const Gate& gate : gates_) blocks.push_back((gate.*which).value());
    return stack(blocks);
  }

  Value bias(std::vector<Block> Gate::*which) {
    std::vector<Block> blocks;
    for (const Gate& gate : gates_) {
      const std::vector<Block>& terms = gate.*which;
      blocks.push_back(terms.size() == 1 ? terms[0] : Block{total(terms)});
    }
    return stack(blocks);
  }

  Value total(const std::vector<Block>& terms) {
    Value sum = zeros({scan_.carry(0).dtype(), {hidden_}});
    for (const Block& term : terms) sum = sum + rows_of(term, hidden_);
    return sum;
  }

  Scan scan_;
  const StepAlgebra algebra_;
  Dim hidden_;
  Value live_;
  Value handovers_;
  Values next_;  // without their masks
  std::vector<size_t> carries_;
  Value x_;
  std::vector<Gate> gates_;
  ValueMap copies_;
};

}  // namespace

const char* to_string(StockCell::Kind kind) {
  return kind == StockCell::Kind::kLstm ? "lstm" : "gru";
}

Values StockLayer::results_of(Scan scan, const Values& last_and_all) const {
  Values results(carries.size() + scan.emit_count(), last_and_all.back());
  for (size_t i = 0; i < carries.size(); ++i) results[carries[i]] = last_and_all[i];
  return results;
}

std::optional<StockLayer> find_stock_layer(Scan scan) { return Recognizer(scan).recognize(); }

}  // namespace lmc
