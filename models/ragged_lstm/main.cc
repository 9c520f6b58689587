// Records two LSTM layers and their gradients three times: over full rows, over rows of any length,
// and over rows that each pack several sequences.
//
//   ragged_lstm lstm.fbs
//   lmrun bench lstm.fbs --entry packed
#include <iostream>
#include <string>

#include "compiler/builder/layers.h"
#include "compiler/builder/scan.h"
#include "compiler/formats/model_file.h"
#include "support/error.h"
#include "support/files.h"

namespace lmc {
namespace {

Value lstm(EntryPoint& entry, const std::string& name, Value x, const ScanOptions& options) {
  const Dim width = x.shape()[2];
  const Value w = entry.parameter(name + ".w", {4 * width, width}, uniform(-0.05, 0.05));
  const Value r = entry.parameter(name + ".r", {4 * width, width}, uniform(-0.05, 0.05));
  const auto step = [&](Value h, Value c, Value input) {
    const auto [i, f, g, o] = split<4>(linear(input, w) + linear(h, r));
    c = sigmoid(f) * c + sigmoid(i) * tanh(g);
    h = sigmoid(o) * tanh(c);
    return Step{.carries = {h, c}, .emits = {h}};
  };
  const Value cleared = zeros({DType::kF32, {x.shape()[1], width}});
  return scan({cleared, cleared}, {x}, step, options).emits[0];
}

Module record() {
  Builder model;
  const Dim steps = model.dimension("steps", 35);
  const Dim batch = model.dimension("batch", 20);
  const Dim width = model.dimension("width", 650);
  const auto layers = [&](EntryPoint& entry, const ScanOptions& options) {
    const Value x = entry.input("x", {DType::kF32, {steps, batch, width}});
    const Value y = lstm(entry, "second", lstm(entry, "first", x, options), options);
    entry.output("y", y);
    const Values gradients = gradient(sum(y * y), entry.parameters());
    for (size_t i = 0; i < gradients.size(); ++i) {
      entry.output(entry.parameters()[i].name() + ".gradient", gradients[i]);
    }
  };
  model.entry_point("full", [&](EntryPoint& entry) { layers(entry, {}); });
  model.entry_point("ragged", [&](EntryPoint& entry) {
    layers(entry, {.lengths = entry.input("lengths", {DType::kI32, {batch}})});
  });
  model.entry_point("packed", [&](EntryPoint& entry) {
    layers(entry, {.resets = entry.input("resets", {DType::kBool, {steps, batch}})});
  });
  model.property("ragged.padded", "steps batch");
  return model.finish();
}

}  // namespace
}  // namespace lmc

int main(int argc, char** argv) {
  if (argc != 2 || argv[1][0] == '-') {
    std::cerr << "usage: ragged_lstm MODEL.fbs\n";
    return 2;
  }
  try {
    lmc::write_file(argv[1], lmc::write_model(lmc::record()));
  } catch (const lmc::Error& error) {
    std::cerr << "ragged_lstm: error: " << error.what() << '\n';
    return 1;
  }
}
