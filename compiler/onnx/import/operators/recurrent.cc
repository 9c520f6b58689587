// LSTM, GRU and RNN. Each direction is a scan, with its gates in PyTorch's order.
#include <strings.h>

#include <algorithm>

#include "compiler/builder/layers.h"
#include "compiler/builder/scan.h"
#include "compiler/ir/names.h"
#include "compiler/onnx/gate_order.h"
#include "compiler/onnx/import/operators/activations.h"
#include "compiler/onnx/import/operators/indices.h"
#include "compiler/onnx/import/operators/operators.h"
#include "compiler/ops/checks.h"

namespace lmc::onnx {
namespace {

enum Input : size_t { kX, kW, kR, kB, kLengths, kInitialH, kInitialC, kPeepholes };

/// The operator's inputs and the attributes that all three have. In a layer of short floats only
/// the matmuls' operands and the results are short: gates and states are f32.
class Layer {
 public:
  /// One direction's weights and functions.
  struct Cell {
    /// The function at `index` in the attribute `activations`, behind the clip.
    Value gate(size_t index, Value x) const {
      return functions[index](clip ? minimum(maximum(x, -*clip), *clip) : x);
    }
    Value gates(Value x, Value h) const {
      const Value from_input = linear(x, weight_ih, widened(bias_ih) + widened(bias_hh));
      return from_input + linear(cast(h, weight_hh.dtype()), weight_hh);
    }

    int64_t direction;
    Value weight_ih;
    Value weight_hh;
    Value bias_ih;
    Value bias_hh;
    std::span<const std::function<Value(Value)>> functions;
    std::optional<double> clip;
  };
  /// The next states, of which the first is the output.
  using Step = std::function<Values(const Cell& cell, const Values& states, Value x)>;

  Layer(Operation& op, GateOrder order, const std::vector<std::string>& usual_functions)
      : op_(op), order_(std::move(order)), is_batch_first_(op.flag("layout")), x_(op.value(kX)) {
    read_direction();
    read_functions(usual_functions);
    clip_ = op.number("clip");
    if (clip_ && !(*clip_ > 0)) throw Error("clip must be above 0, not {}", *clip_);

    const Type& recurrent = op.input(kR).type;
    if (x_.rank() != 3 || !x_.type().is_float() || recurrent.rank() != 3) {
      throw Error("X and R must be floats with 3 axes, but are {} and {}", x_.type(), recurrent);
    }
    x_ = swap_if_batch_first(x_);
    const std::optional<int64_t> hidden = op.integer("hidden_size");
    hidden_ = hidden ? *hidden : recurrent.shape[2];
    const Dim rows = hidden_ * std::ssize(order_);
    require_shape(kW, "W", {directions_, rows, x_.shape()[2]});
    require_shape(kR, "R", {directions_, rows, hidden_});
    if (op.has_input(kB)) require_shape(kB, "B", {directions_, 2 * rows});
    index_ = op.recorder().add_layer(batch(), op.input(kR));
  }

  /// Those of the input, output and forget gates.
  Values peepholes(const Cell& cell) const {
    require_shape(kPeepholes, "P", {directions_, 3 * hidden_});
    return split(of_direction(widened(op_.value(kPeepholes)), cell.direction), 3);
  }

  /// Gives Y and each last state.
  Tensors run(size_t state_count, const Step& step) const {
    const Value lengths = read_lengths();
    std::vector<Values> results(1 + state_count);
    for (int64_t direction = 0; direction < directions_; ++direction) {
      const Cell cell = cell_of(direction);
      Values initial;
      for (size_t i = 0; i < state_count; ++i)
        initial.push_back(widened(initial_state(i, direction)));
      const ScanBody body = [&](const Values& arguments) {
        const Values next = step(cell, {arguments.begin(), arguments.end() - 1}, arguments.back());
        return lmc::Step{.carries = next, .emits = {cast(next.front(), x_.dtype())}};
      };
      const ScanOptions options{.reverse = is_reversed(direction), .lengths = lengths};
      const auto [last, outputs] = scan(initial, {x_}, body, options);

      results[0].push_back(reshape(outputs[0], {x_.shape()[0], 1, batch(), hidden_}));
      for (size_t i = 0; i < state_count; ++i) {
        // The standard is silent on an empty row. This is what ONNX Runtime gives.
        const Value state =
            lengths ? select(reshape(lengths, {batch(), 1}) > 0, last[i], 0) : last[i];
        results[1 + i].push_back(reshape(cast(state, x_.dtype()), {1, batch(), hidden_}));
      }
    }
    const Value y = concat(results[0], 1);
    Tensors tensors{is_batch_first_ ? transpose(y, {2, 0, 1, 3}) : y};
    for (size_t i = 1; i < results.size(); ++i) {
      tensors.emplace_back(swap_if_batch_first(concat(results[i], 0)));
    }
    return tensors;
  }

 private:
  Dim batch() const { return x_.shape()[1]; }
  bool is_reversed(int64_t direction) const { return starts_reversed_ || direction == 1; }
  Value swap_if_batch_first(Value x) const { return is_batch_first_ ? transpose(x, {1, 0, 2}) : x; }

  static Value of_direction(Value x, int64_t direction) {
    return reshape(slice(x, 0, direction, 1), without_first(x.shape()));
  }

  void require_shape(size_t input, std::string_view role, Shape shape,
                     std::optional<DType> dtype = {}) const {
    const Type& given = op_.input(input).type;
    const Type wanted{dtype.value_or(x_.dtype()), std::move(shape)};
    for (int64_t axis = 0; axis < std::min(given.rank(), wanted.rank()); ++axis) {
      op_.unify(given.shape[axis], wanted.shape[axis]);
    }
    if (given != wanted) throw Error("{} must be {}, but is {}", role, wanted, given);
  }

  void read_direction() {
    const std::string name = op_.text("direction").value_or("forward");
    starts_reversed_ = name == "reverse";
    directions_ = name == "bidirectional" ? 2 : 1;
    if (name == "forward" || starts_reversed_ || directions_ == 2) return;
    throw Error("the direction {} is none of forward, reverse and bidirectional", quote(name));
  }

  // The functions that take an alpha or a beta take them from those lists in turn.
  void read_functions(const std::vector<std::string>& usual) {
    std::vector<std::string> all_usual = usual;
    if (directions_ == 2) all_usual.insert(all_usual.end(), usual.begin(), usual.end());
    std::vector<std::string> names = op_.texts("activations").value_or(all_usual);
    // RNN's default in the standard names two, whatever the direction.
    if (all_usual.size() == 1 && names.size() == 2 && names[0] == names[1]) names.pop_back();
    if (names.size() != all_usual.size()) {
      throw Error("it needs {} activations, but has {}", all_usual.size(), names.size());
    }

    std::vector<float> alphas = op_.numbers("activation_alpha").value_or(std::vector<float>());
    std::vector<float> betas = op_.numbers("activation_beta").value_or(std::vector<float>());
    for (const std::string& name : names) {
      const Activation& found = find_activation(name);
      const double alpha = take_parameter(alphas, found.alpha);
      const double beta = take_parameter(betas, found.beta);
      functions_.emplace_back(
          [&found, alpha, beta](Value x) { return found.apply(x, alpha, beta); });
    }
    if (!alphas.empty() || !betas.empty()) {
      throw Error("activation_alpha or activation_beta has a value that no activation takes");
    }
  }

  static const Activation& find_activation(const std::string& name) {
    for (const Activation& each : all_activations()) {
      if (name.size() == each.name.size() && strcasecmp(name.c_str(), each.name.data()) == 0) {
        return each;
      }
    }
    throw Error("the activation {} is not supported", quote(name));
  }

  static double take_parameter(std::vector<float>& given, std::optional<double> usual) {
    if (!usual || given.empty()) return usual.value_or(0);
    const double first = given.front();
    given.erase(given.begin());
    return first;
  }

  Value read_lengths() const {
    if (!op_.has_input(kLengths)) return {};
    require_shape(kLengths, "sequence_lens", {batch()}, DType::kI32);
    return checked_lengths(op_.value(kLengths), x_.shape()[0]);
  }

  Value initial_state(size_t index, int64_t direction) const {
    const size_t input = kInitialH + index;
    if (!op_.has_input(input)) return zeros({x_.dtype(), {batch(), hidden_}});
    Shape shape{directions_, batch(), hidden_};
    if (is_batch_first_) std::swap(shape[0], shape[1]);
    require_shape(input, input == kInitialH ? "initial_h" : "initial_c", shape);
    return of_direction(swap_if_batch_first(op_.value(input)), direction);
  }

  Cell cell_of(int64_t direction) const {
    const Dim rows = hidden_ * std::ssize(order_);
    const size_t count = functions_.size() / directions_;
    const auto bias = [&](const char* role, int64_t half) {
      if (!op_.has_input(kB)) return zeros({x_.dtype(), {rows}});
      return weight(kB, role, direction, 2 * direction + half, {rows});
    };
    return {.direction = direction,
            .weight_ih = weight(kW, "weight_ih", direction, direction, {rows, x_.shape()[2]}),
            .weight_hh = weight(kR, "weight_hh", direction, direction, {rows, hidden_}),
            .bias_ih = bias("bias_ih", 0),
            .bias_hh = bias("bias_hh", 1),
            .functions = std::span(functions_).subspan(direction * count, count),
            .clip = clip_};
  }

  /// One of the equal parts of an input. A parameter that only such layers read is reordered here
  /// and now, into parameters with PyTorch's names. Anything else is reordered by the graph.
  Value weight(size_t input, std::string_view role, int64_t direction, int64_t part,
               const Shape& shape) const {
    const std::optional<Tensor::Stored>& stored = op_.input(input).stored;
    if (stored && stored->is_trainable && stored->takes_layers_names) {
      const std::string name =
          strf("rnn.{}_l{}{}", role, index_, is_reversed(direction) ? "_reverse" : "");
      return op_.recorder().parameter(*stored, part, name, [&]() -> TensorData {
        const Type type{x_.dtype(), shape};
        const std::string_view bytes = stored->data->bytes;
        return {type.dtype, type.extents(),
                reorder_gates(bytes.substr(part * type.bytes(), type.bytes()), order_)};
      });
    }
    const int64_t parts = input == kB ? 2 * directions_ : directions_;
    const Value all = reshape(op_.value(input), joined({parts}, shape));
    const Values gates = split(of_direction(all, part), std::ssize(order_), 0);
    Values ordered;
    for (const size_t gate : order_) ordered.push_back(gates[gate]);
    return concat(ordered, 0);
  }

  Operation& op_;
  GateOrder order_;
  bool is_batch_first_;
  Value x_;  // [steps, batch, inputs]
  int64_t directions_ = 1;
  bool starts_reversed_ = false;
  std::vector<std::function<Value(Value)>> functions_;
  std::optional<double> clip_;
  Dim hidden_;
  int64_t index_ = 0;
};

Tensors lstm(Operation& op) {
  const Layer layer(op, kLstmFromOnnx, {"Sigmoid", "Tanh", "Tanh"});
  const bool couples_gates = op.flag("input_forget");
  const bool has_peepholes = op.has_input(kPeepholes);
  const auto step = [&](const Layer::Cell& cell, const Values& states, Value x) {
    auto [i, f, g, o] = split<4>(cell.gates(x, states[0]));
    const Values peepholes = has_peepholes ? layer.peepholes(cell) : Values();
    const auto peep = [&](Value gate, size_t index, Value c) {
      return has_peepholes ? gate + peepholes[index] * c : gate;
    };
    i = cell.gate(0, peep(i, 0, states[1]));
    f = couples_gates ? 1 - i : cell.gate(0, peep(f, 2, states[1]));
    const Value c = f * states[1] + i * cell.gate(1, g);
    return Values{cell.gate(0, peep(o, 1, c)) * cell.functions[2](c), c};
  };
  return layer.run(2, step);
}

Tensors gru(Operation& op) {
  const Layer layer(op, kGruOrder, {"Sigmoid", "Tanh"});
  const bool resets_after = op.integer("linear_before_reset").value_or(0) != 0;
  const auto step = [&](const Layer::Cell& cell, const Values& states, Value x) {
    const Value h = states[0];
    const Dim hidden = h.shape()[1];
    const auto recurrent = [&](Value from, int64_t first, int64_t count) {
      return linear(cast(from, x.dtype()), slice(cell.weight_hh, 0, first * hidden, count * hidden),
                    slice(cell.bias_hh, 0, first * hidden, count * hidden));
    };
    const auto [xr, xz, xn] = split<3>(linear(x, cell.weight_ih, cell.bias_ih));
    const int64_t at_once = resets_after ? 3 : 2;
    const Values from_h = split(recurrent(h, 0, at_once), at_once);
    const Value r = cell.gate(0, xr + from_h[0]);
    const Value n = cell.gate(1, xn + (resets_after ? r * from_h[2] : recurrent(r * h, 2, 1)));
    return Values{n + cell.gate(0, xz + from_h[1]) * (h - n)};
  };
  return layer.run(1, step);
}

Tensors rnn(Operation& op) {
  const auto step = [](const Layer::Cell& cell, const Values& states, Value x) {
    return Values{cell.gate(0, cell.gates(x, states[0]))};
  };
  return Layer(op, {0}, {"Tanh"}).run(1, step);
}

}  // namespace

Operators recurrent_operators() { return {{"LSTM", 8, lstm}, {"GRU", 6, gru}, {"RNN", 6, rnn}}; }

}  // namespace lmc::onnx
