#pragma once

#include <map>
#include <string>

#include "compiler/onnx/import.h"
#include "compiler/onnx/import/provenance.h"
#include "compiler/onnx/import/readings.h"
#include "compiler/onnx/import/tensor.h"

namespace lmc::onnx {

/// What each mention of a float initializer stands for, by the address of that string in the model.
using Mentions = std::map<const std::string*, Tensor>;

/// Finds the parameters that the exported model had, which are not the file's initializers.
///
///   LSTM(x, W, ...), LSTM(y, Identity(W), ...)    one layer, called twice: one parameter
///   Gather(E, ids), MatMul(h, a copy of E')       a tied decoder: one parameter
///   Mul(x, ones), Mul(y, ones)                    two fresh norms, stored once: two parameters
///
/// Readings of unequal values are never one parameter. For equal ones, the exporter's names and
/// notes decide, and `undecided` where they do not.
Mentions find_parameters(const Readings& readings, const Provenance& provenance,
                         EqualWeights undecided);

}  // namespace lmc::onnx
