#pragma once

#include <functional>
#include <optional>
#include <string>

#include "compiler/builder/builder.h"
#include "compiler/builder/scan.h"
#include "models/cell_settings.h"

namespace lmc::models {

/// One recurrent layer in one entry point, as its cell sees it. It gives the cell's parameters
/// PyTorch's names, and carries the cell's state from one call to the next.
struct Layer {
  /// The usual parameters of a cell: `count` blocks of `hidden` rows each.
  struct Gates {
    Value weight_ih;
    Value weight_hh;
    Value bias_ih;
    Value bias_hh;

    /// x W' + h R' and both biases.
    Value operator()(Value x, Value h) const;
    /// For `ScanOptions::stock`.
    StockCell as(StockCell::Kind kind) const;
  };

  Dim hidden() const { return units; }
  Dim input_width() const { return input.shape()[2]; }
  /// Of each of the settings' heads. Throws Error unless they divide the layer.
  int64_t head_width() const;

  /// "weight_ih" is `rnn.weight_ih_l0`. Without a fill, it is drawn as the settings say. In
  /// training, "weight_hh" comes with their weight dropout.
  Value parameter(std::string_view name, Shape shape, std::optional<Fill> fill = {}) const;
  /// Widths that are left out are `hidden`.
  Gates gates(int64_t count, std::optional<Dim> h_width = {}) const;
  /// [batch, width], zero at first.
  Value state(std::string_view name, std::optional<Dim> width = {}) const;
  /// [batch, shape...]
  Value state(std::string_view name, const Shape& shape) const;

  /// Scans the input. `step` takes each state and then x, and returns the next states. It may add
  /// one more value as the output, which is otherwise the first state. This returns the output of
  /// all steps.
  template <class Lambda>
  Value run(const Values& states, Lambda step, std::optional<StockCell> stock = {}) const {
    return run_on_lists(states, {input}, unpacking(std::move(step)), stock);
  }
  /// The same, with a slice of each sequence [steps, batch, ...] in place of x.
  template <class Lambda>
  Value run(const Values& states, const Values& sequences, Lambda step) const {
    return run_on_lists(states, sequences, unpacking(std::move(step)), {});
  }
  Value run_on_lists(const Values& states, const Values& sequences,
                     const std::function<Values(const Values&)>& step,
                     std::optional<StockCell> stock) const;

  EntryPoint& entry;
  Value input;  ///< [steps, batch, width]
  int64_t units;
  int64_t index = 0;
  bool is_training = false;
  CellSettings settings;
  std::string state_prefix;  ///< empty if every call starts from zeros
  /// The direction, lengths and resets. A reset clears the states. A reversed layer's parameters
  /// and states end in `_reverse`, as in PyTorch.
  ScanOptions options;
  /// What each state starts a call as, if not as the last call left it.
  std::function<Value(Value state)> resume;
};

}  // namespace lmc::models
