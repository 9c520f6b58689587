// What counts as a stock cell must compute the same as one, however it is spelled.
#include "compiler/analysis/stock_cell.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "compiler/builder/layers.h"
#include "compiler/builder/scan.h"
#include "support/error.h"
#include "tools/reference/interpreter.h"
#include "tools/reference/samples.h"

namespace lmc {
namespace {

constexpr int64_t kSteps = 3;
constexpr int64_t kBatch = 4;
// All alike, so that no shape can tell the state from the input, or a row from a column.
constexpr int64_t kWidth = 4;

/// Weights of any number of gates, by name.
struct Weights {
  EntryPoint& entry;

  Value matrix(const char* name, int64_t gates) const {
    return get(name, {gates * kWidth, kWidth});
  }
  Value bias(const char* name, int64_t gates) const { return get(name, {gates * kWidth}); }
  Value get(const char* name, const Shape& shape) const { return entry.parameter(name, shape, {}); }
  Value gates(Value x, Value h) const {
    return linear(x, matrix("w", 4), bias("b", 4)) + linear(h, matrix("r", 4), bias("d", 4));
  }
};

struct Spelling {
  const char* name;
  size_t carries;
  Step (*step)(const Weights& w, const Values& arguments);
};

void PrintTo(const Spelling& spelling, std::ostream* out) { *out << spelling.name; }

Step lstm(Value gates, Value c) {
  const auto [i, f, g, o] = split<4>(gates);
  c = sigmoid(f) * c + sigmoid(i) * tanh(g);
  const Value h = sigmoid(o) * tanh(c);
  return {{h, c}, {h}};
}

struct GruGates {
  Value r;
  Value z;
  Value xn;
  Value hn;

  GruGates(const Weights& w, Value h, Value x) {
    const auto from_x = split<3>(linear(x, w.matrix("w", 3), w.bias("b", 3)));
    const auto from_h = split<3>(linear(h, w.matrix("r", 3), w.bias("d", 3)));
    r = from_x[0] + from_h[0];
    z = from_h[1] + from_x[1];
    xn = from_x[2];
    hn = from_h[2];
  }
  Value n() const { return tanh(xn + sigmoid(r) * hn); }
};

Step output(Value h) { return {{h}, {h}}; }

// clang-format off
const Spelling kStock[] = {
  {"lstm", 2, [](const Weights& w, const Values& a) { return lstm(w.gates(a[2], a[0]), a[1]); }},
  {"memory_first_in_another_order_of_gates", 2, [](const Weights& w, const Values& a) {
    const auto [o, g, i, f] = split<4>(w.gates(a[2], a[1]));
    const Value c = tanh(g) * sigmoid(i) + a[0] * sigmoid(f);
    const Value h = tanh(c) * sigmoid(o);
    return Step{{c, h}, {h}};
  }},
  {"untransposed_with_one_bias", 2, [](const Weights& w, const Values& a) {
    const Shape shape{kWidth, 4 * kWidth};
    return lstm(w.bias("b", 4) + matmul(a[0], w.get("r", shape)) + matmul(a[2], w.get("w", shape)), a[1]);
  }},
  {"weights_for_each_gate", 2, [](const Weights& w, const Values& a) {
    const auto gate = [&](const char* of_x, const char* of_h) {
      return linear(a[2], w.matrix(of_x, 1)) + linear(a[0], 2 * w.matrix(of_h, 1));
    };
    const Value c = sigmoid(gate("wf", "rf") + w.bias("b", 1)) * a[1] + sigmoid(gate("wi", "ri")) * tanh(gate("wg", "rg"));
    const Value h = sigmoid(gate("wo", "ro")) * tanh(c);
    return Step{{h, c}, {h}};
  }},
  {"gru", 1, [](const Weights& w, const Values& a) {
    const GruGates g(w, a[0], a[1]);
    return output(g.n() + sigmoid(g.z) * (a[0] - g.n()));
  }},
  {"gru_as_a_blend", 1, [](const Weights& w, const Values& a) {
    const GruGates g(w, a[0], a[1]);
    return output((1 - sigmoid(g.z)) * tanh(g.hn * sigmoid(g.r) + g.xn) + sigmoid(g.z) * a[0]);
  }},
};

const Spelling kOthers[] = {
  {"another_function", 2, [](const Weights& w, const Values& a) {
    const auto [i, f, g, o] = split<4>(w.gates(a[2], a[0]));
    const Value c = sigmoid(f) * a[1] + sigmoid(i) * sigmoid(g);
    return Step{{sigmoid(o) * tanh(c), c}};
  }},
  {"output_of_the_old_memory", 2, [](const Weights& w, const Values& a) {
    const auto [i, f, g, o] = split<4>(w.gates(a[2], a[0]));
    return Step{{sigmoid(o) * tanh(a[1]), sigmoid(f) * a[1] + sigmoid(i) * tanh(g)}};
  }},
  {"gates_of_the_memory", 2, [](const Weights& w, const Values& a) { return lstm(w.gates(a[2], a[1]), a[1]); }},
  {"gates_of_the_state_twice", 2, [](const Weights& w, const Values& a) { return lstm(w.gates(a[0], a[0]), a[1]); }},
  {"scaled_gates", 2, [](const Weights& w, const Values& a) { return lstm(w.gates(a[2], a[0]) * 2, a[1]); }},
  {"scaled_memory", 2, [](const Weights& w, const Values& a) { return lstm(w.gates(a[2], a[0]), a[1] * 0.5); }},
  {"stopped_gradient", 2, [](const Weights& w, const Values& a) { return lstm(w.gates(a[2], stop_gradient(a[0])), a[1]); }},
  {"bias_for_each_row", 2, [](const Weights& w, const Values& a) {
    return lstm(w.gates(a[2], a[0]) + w.get("rows", {kBatch, 1}), a[1]);
  }},
  {"emits_the_memory", 2, [](const Weights& w, const Values& a) {
    const Values next = lstm(w.gates(a[2], a[0]), a[1]).carries;
    return Step{next, {next[1]}};
  }},
  {"gru_with_its_blend_reversed", 1, [](const Weights& w, const Values& a) {
    const GruGates g(w, a[0], a[1]);
    return output(a[0] + sigmoid(g.z) * (g.n() - a[0]));
  }},
  {"gru_that_resets_its_input", 1, [](const Weights& w, const Values& a) {
    const GruGates g(w, a[0], a[1]);
    const Value n = tanh(g.hn + sigmoid(g.r) * g.xn);
    return output(n + sigmoid(g.z) * (a[0] - n));
  }},
};
// clang-format on

Step record_scan(EntryPoint& entry, const Spelling& spelling, const ScanOptions& options = {}) {
  const Weights weights{entry};
  Values first{weights.get("first", {kBatch, kWidth}), weights.get("second", {kBatch, kWidth})};
  first.resize(spelling.carries);
  const ScanBody body = [&](const Values& arguments) { return spelling.step(weights, arguments); };
  return scan(first, {weights.get("xs", {kSteps, kBatch, kWidth})}, body, options);
}

/// PyTorch's equations, on the weights that were found.
Value run_as_stock(const StockLayer& layer, Scan original) {
  const StockCell& cell = layer.cell;
  Values first;
  for (const size_t carry : layer.carries) first.push_back(original.initial(carry));
  const ScanBody body = [&](const Values& a) {
    const Value from_x = linear(a.back(), cell.weight_ih, cell.bias_ih);
    const Value from_h = linear(a[0], cell.weight_hh, cell.bias_hh);
    if (cell.kind == StockCell::Kind::kLstm) return lstm(from_x + from_h, a[1]);
    const auto [xr, xz, xn] = split<3>(from_x);
    const auto [hr, hz, hn] = split<3>(from_h);
    const Value n = tanh(xn + sigmoid(xr + hr) * hn);
    return output(n + sigmoid(xz + hz) * (a[0] - n));
  };
  return scan(first, {layer.input}, body).emits[0];
}

using StockSpelling = ::testing::TestWithParam<Spelling>;

TEST_P(StockSpelling, IsFoundWithTheWeightsThatGiveItsResult) {
  Builder builder;
  builder.entry_point("f", [](EntryPoint& entry) {
    const Value written = record_scan(entry, GetParam()).emits[0];
    const Scan loop(*written.node());
    entry.output("written", written);
    entry.output("stock", run_as_stock(find_stock_layer(loop).value(), loop));
  });
  const Module model = builder.finish();
  Interpreter interpreter(model);
  for (const Global& global : model.globals) {
    interpreter.write(global.name,
                      sample_floats(global.name, global.type.elements().extent(), -1, 1));
  }
  interpreter.run("f");
  EXPECT_THAT(interpreter.read("stock"),
              ::testing::Pointwise(::testing::DoubleNear(1e-12), interpreter.read("written")));
}

INSTANTIATE_TEST_SUITE_P(, StockSpelling, ::testing::ValuesIn(kStock),
                         ::testing::PrintToStringParamName());

using OtherCell = ::testing::TestWithParam<Spelling>;

TEST_P(OtherCell, IsNotTakenForAStockOne) {
  Builder().entry_point("f", [](EntryPoint& entry) {
    EXPECT_FALSE(find_stock_layer(Scan(*record_scan(entry, GetParam()).carries[0].node())));
  });
}

INSTANTIATE_TEST_SUITE_P(, OtherCell, ::testing::ValuesIn(kOthers),
                         ::testing::PrintToStringParamName());

TEST(TheOptionStock, IsHeldToTheBody) {
  const auto claim_lstm = [](const Spelling& spelling) {
    Builder().entry_point("f", [&](EntryPoint& entry) {
      const Weights w{entry};
      const StockCell cell{StockCell::Kind::kLstm, w.matrix("w", 4), w.matrix("r", 4),
                           w.bias("b", 4), w.bias("d", 4)};
      record_scan(entry, spelling,
                  {.stock = cell, .lengths = entry.input("lengths", {DType::kI32, {kBatch}})});
    });
  };
  EXPECT_NO_THROW(claim_lstm(kStock[0]));
  EXPECT_THAT(
      [&] { claim_lstm(kOthers[0]); },
      ::testing::ThrowsMessage<Error>(::testing::HasSubstr("not PyTorch's lstm on %w and %r")));
}

}  // namespace
}  // namespace lmc
