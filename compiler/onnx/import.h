// Reads an ONNX model. docs/onnx.md lists what it takes.
#pragma once

#include <filesystem>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "compiler/ir/module.h"
#include "compiler/onnx/tensor_data.h"

namespace lmc::onnx {

/// What becomes of weights with equal values, where the file does not say if they are one
/// parameter.
enum class EqualWeights { kSeparate, kShared, kRefused };

struct ImportOptions {
  /// Gives the name `batch`, along which training cuts its data, to the dynamic axis that the
  /// recurrent layers take as their batch.
  bool names_batch = false;
  EqualWeights equal_weights = EqualWeights::kSeparate;

  // These are by an input's name in the file.

  /// Its elements in row-major order, or one for all. It is then no input.
  std::map<std::string, std::vector<Number>> constants = {};
  /// The output that is its next value. The two become one state, which starts at zero.
  std::map<std::string, std::string> states = {};
  /// Its extents. They also fix the axes of other inputs that have the same names.
  std::map<std::string, Extents> shapes = {};
};

struct Imported {
  /// Has passed `verify_model`. The graph is the entry point `forward`, and `forward.dimensions`
  /// computes the extents that are no polynomial in those of the inputs.
  Module module;
  Weights weights;
  /// The new name of each input or output whose own had characters that the IR does not allow.
  std::map<std::string, std::string> renamed;
  /// The inputs and outputs that are i32, and have fewer bits in the file.
  std::vector<std::string> widened;
  /// The parameters that look like statistics, in a file that does not mark its buffers.
  std::vector<std::string> possible_buffers;
};

/// The bytes are not trusted: whatever is wrong with them, or not supported, is an Error that names
/// it and `path`. External data is read from the folder of `path`, and from nowhere else.
Imported import_model(std::string_view bytes, const std::filesystem::path& path,
                      const ImportOptions& options = {});

}  // namespace lmc::onnx
