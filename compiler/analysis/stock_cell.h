#pragma once

#include <optional>
#include <vector>

#include "compiler/ops/scan.h"

namespace lmc {

/// PyTorch's LSTM or GRU, which cuDNN and ONNX have as one operator. The weights have PyTorch's
/// shapes and order of gates.
struct StockCell {
  enum class Kind { kLstm, kGru };
  Kind kind;
  Value weight_ih;
  Value weight_hh;
  Value bias_ih;
  Value bias_hh;

  Values weights() const { return {weight_ih, weight_hh, bias_ih, bias_hh}; }
};

/// "lstm" or "gru"
const char* to_string(StockCell::Kind kind);

/// A scan whose step is a stock cell, and which emits nothing but h.
struct StockLayer {
  StockCell cell;
  Value input;                  ///< [steps, batch, inputs]
  std::vector<size_t> carries;  ///< which carry is h, and which is an LSTM's c
  /// Bools [steps, batch], or null. Where one is false, the carries stand still and the emit is
  /// zero.
  Value live;
  /// The same. Where one is false, the step hands on some fixed state in place of its own.
  Value handovers;

  /// The scan's results, given the last h, the last c if there is one, and then h for all steps.
  Values results_of(Scan scan, const Values& last_and_all) const;
};

/// Proves from the body alone that a scan is a stock layer. Terms and gates may come in any order,
/// each gate may have weights of its own, and biases may be missing. Where the weights are not
/// PyTorch's tensors already, this adds nodes in front of the scan that make them so.
std::optional<StockLayer> find_stock_layer(Scan scan);

}  // namespace lmc
