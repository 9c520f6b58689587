#include "models/layer.h"

#include <algorithm>
#include <cmath>

#include "compiler/builder/layers.h"
#include "compiler/ops/checks.h"
#include "support/error.h"

namespace lmc::models {
namespace {

std::string suffix(const Layer& layer) {
  return strf("l{}{}", layer.index, layer.options.reverse ? "_reverse" : "");
}

bool drops_weights(const Layer& layer) {
  return layer.is_training && layer.settings.weight_dropout > 0;
}

}  // namespace

// The biases are summed first: that is the same at every step, so it leaves the loop.
Value Layer::Gates::operator()(Value x, Value h) const {
  const Value from_input = linear(x, weight_ih, bias_ih + bias_hh);
  return from_input + linear(h, weight_hh);
}

StockCell Layer::Gates::as(StockCell::Kind kind) const {
  return {kind, weight_ih, weight_hh, bias_ih, bias_hh};
}

Value Layer::parameter(std::string_view name, Shape shape, std::optional<Fill> fill) const {
  const double bound = settings.init.value_or(1 / std::sqrt(static_cast<double>(units)));
  const Value value = entry.parameter(strf("rnn.{}_{}", name, suffix(*this)), std::move(shape),
                                      fill.value_or(uniform(-bound, bound)));
  if (name != "weight_hh" || !drops_weights(*this)) return value;
  return dropout(entry, value, settings.weight_dropout).named(value.name() + ".dropped");
}

Layer::Gates Layer::gates(int64_t count, std::optional<Dim> h_width) const {
  const Dim rows = count * hidden();
  return {.weight_ih = parameter("weight_ih", {rows, input_width()}),
          .weight_hh = parameter("weight_hh", {rows, h_width.value_or(hidden())}),
          .bias_ih = parameter("bias_ih", {rows}),
          .bias_hh = parameter("bias_hh", {rows})};
}

int64_t Layer::head_width() const {
  if (units % settings.heads == 0) return units / settings.heads;
  throw Error("heads={} does not divide a layer's width, {}", settings.heads, units);
}

Value Layer::state(std::string_view name, std::optional<Dim> width) const {
  return state(name, Shape{width.value_or(hidden())});
}

Value Layer::state(std::string_view name, const Shape& shape) const {
  const Type type{DType::kF32, joined({input.shape()[1]}, shape)};
  if (state_prefix.empty()) return zeros(type);
  return entry.state(strf("{}.state.{}_{}", state_prefix, name, suffix(*this)), type);
}

Value Layer::run_on_lists(const Values& states, const Values& sequences,
                          const std::function<Values(const Values&)>& step,
                          std::optional<StockCell> stock) const {
  const auto body = [&](const Values& arguments) {
    Values next = step(arguments);
    const bool has_own_output = next.size() == states.size() + 1;
    const Value output = has_own_output ? next.back() : next.at(0);
    if (has_own_output) next.pop_back();
    return Step{.carries = next, .emits = {output}};
  };
  ScanOptions how = options;
  how.stock = stock;
  if (how.resets) {
    for (const Value state : states) how.reset_to.push_back(zeros(state.type()));
  }
  Values first = states;
  if (resume) std::ranges::transform(states, first.begin(), resume);
  const auto [last, outputs] = scan(first, sequences, body, how);
  if (!state_prefix.empty()) {
    for (size_t i = 0; i < states.size(); ++i) entry.update(states[i], last[i]);
  }
  return outputs[0].named(strf("rnn.output_{}", suffix(*this)));
}

}  // namespace lmc::models
