// Every place where a graph reads an initializer that could be a parameter.
#pragma once

#include <deque>
#include <string>

#include "compiler/onnx/import/tensor_reader.h"
#include "compiler/onnx/schema.h"

namespace lmc::onnx {

struct Initializer {
  std::string name;
  const TensorData* data;
  /// The same for those with equal elements, also if one is transposed or has more axes of 1.
  size_t content;
  bool is_transposed;  ///< against the first with that content
  /// It has at most two values, as fresh biases and gains do, so it may equal another by chance.
  bool is_plain;
};

struct Reading {
  const Initializer* initializer;
  /// The string in the file that names it, or an Identity of it.
  const std::string* mention;
  const proto::NodeProto* node;  ///< null for a graph's output
  int input = 0;
  /// For a bias, the matrix of the product or the recurrent layer that it is added to.
  const Reading* matrix = nullptr;

  bool is_by(std::string_view op_type) const { return node && node->op_type() == op_type; }
  bool is_by_recurrent_layer() const { return is_by("LSTM") || is_by("GRU") || is_by("RNN"); }
};

struct Readings {
  std::deque<Initializer> initializers;
  std::deque<Reading> all;  ///< in the graph's order
};

/// Looks into the graphs within this one too.
Readings find_readings(const proto::GraphProto& graph, TensorReader& tensors);

}  // namespace lmc::onnx
