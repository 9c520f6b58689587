#pragma once

#include <map>
#include <string>
#include <vector>

#include "compiler/onnx/import.h"
#include "compiler/onnx/import/scope.h"
#include "compiler/onnx/schema.h"

namespace lmc::onnx {

/// What a caller sees of a graph: its inputs and outputs, less those that the options make
/// constants or states.
class Interface {
 public:
  /// Throws Error if the options do not suit the graph.
  Interface(const proto::GraphProto& graph, const ImportOptions& options);

  /// Records the graph as the entry point. The dimension `batch`, unless it is empty, gets that
  /// name in place of its own.
  void record(Scope& scope, const std::string& batch) const;

  static constexpr const char* kBatch = "batch";

 private:
  void claim_names(Recorder& recorder) const;
  void fix_shape(const proto::ValueInfoProto& input, const Extents& extents);
  Type type_of(Recorder& recorder, const proto::ValueInfoProto& input,
               const std::string& batch) const;
  Tensor record_input(Recorder& recorder, const proto::ValueInfoProto& input,
                      const std::string& batch) const;

  const proto::GraphProto& graph_;
  const ImportOptions& options_;
  /// Those that stay inputs are first, so that an equation never solves for one of their axes in
  /// terms of a state's.
  std::vector<const proto::ValueInfoProto*> inputs_;
  Bindings fixed_axes_;
};

}  // namespace lmc::onnx
