#include "compiler/onnx/import/readings.h"

#include <algorithm>
#include <cstring>
#include <map>
#include <set>
#include "compiler/onnx/element_types.h"

namespace lmc::onnx {
namespace {

bool has_at_most_two_values(const TensorData& data) {
  const size_t width = byte_size(data.dtype);
  std::set<std::string_view> values;
  for (size_t at = 0; at < data.bytes.size() && values.size() <= 2; at += width) {
    values.insert(std::string_view(data.bytes).substr(at, width));
  }
  return values.size() <= 2;
}

std::string transposed_bytes(const TensorData& matrix, int64_t rows, int64_t columns) {
  const int64_t width = byte_size(matrix.dtype);
  std::string bytes(matrix.bytes.size(), '\0');
  for (int64_t row = 0; row < rows; ++row) {
    for (int64_t column = 0; column < columns; ++column) {
      std::memcpy(&bytes[(column * rows + row) * width],
                  &matrix.bytes[(row * columns + column) * width], width);
    }
  }
  return bytes;
}

/// Numbers the distinct contents of tensors.
class Contents {
 public:
  /// Its number, and whether it is the transpose of the first that had it.
  std::pair<size_t, bool> identify(const TensorData& data) {
    Extents extents = data.extents;
    std::erase(extents, 1);
    auto& alike = numbers_[{data.dtype, extents}];
    if (const auto found = alike.find(data.bytes); found != alike.end()) {
      return {found->second, false};
    }
    if (extents.size() == 2) {
      const auto& turned = numbers_[{data.dtype, {extents[1], extents[0]}}];
      const auto found = turned.empty()
                             ? turned.end()
                             : turned.find(transposed_bytes(data, extents[0], extents[1]));
      if (found != turned.end()) return {found->second, true};
    }
    return {alike[data.bytes] = count_++, false};
  }

 private:
  std::map<std::pair<DType, Extents>, std::map<std::string_view, size_t>> numbers_;
  size_t count_ = 0;
};

/// What the names of one graph stand for.
struct Names {
  struct Meaning {
    const Initializer* initializer = nullptr;
    const Reading* matrix = nullptr;  ///< of the product that gives it
  };

  Meaning find(const std::string& name) const {
    if (const auto found = own.find(name); found != own.end()) return found->second;
    return outer != nullptr ? outer->find(name) : Meaning();
  }

  const Names* outer;
  std::map<std::string, Meaning> own;
};

bool holds_floats(const proto::TensorProto& tensor) {
  return std::ranges::any_of(element_types(), [&](const ElementType& type) {
    return is_float(type.dtype) && to_element_type(type.dtype) == tensor.data_type();
  });
}

class Finder {
 public:
  explicit Finder(TensorReader& tensors) : tensors_(tensors) {}

  void add(const proto::GraphProto& graph, const Names* outer) {
    Names names{outer};
    for (const proto::ValueInfoProto& input : graph.input()) names.own[input.name()] = {};
    for (const proto::TensorProto& tensor : graph.initializer()) {
      names.own[tensor.name()] = {add(tensor)};
    }
    for (const proto::NodeProto& node : graph.node()) {
      const Names::Meaning result = add(node, names);
      for (const std::string& output : node.output()) {
        if (!output.empty()) names.own[output] = result;
      }
    }
    for (const proto::ValueInfoProto& output : graph.output()) read(output.name(), names);
  }

  Readings readings;

 private:
  const Initializer* add(const proto::TensorProto& tensor) {
    if (!holds_floats(tensor)) return nullptr;
    const TensorData& data = tensors_.read(tensor);
    // Exporters make initializers of the numbers in a formula, too.
    if (data.extents.empty() || data.size() == 0) return nullptr;
    const auto [content, is_transposed] = contents_.identify(data);
    return &readings.initializers.emplace_back(
        Initializer{tensor.name(), &data, content, is_transposed, has_at_most_two_values(data)});
  }

  Names::Meaning add(const proto::NodeProto& node, const Names& names) {
    if (node.op_type() == "Identity" && node.input_size() == 1) return names.find(node.input(0));
    for (const proto::AttributeProto& attribute : node.attribute()) {
      if (attribute.has_g()) add(attribute.g(), &names);
    }
    std::map<int, Reading*> inputs;
    for (int i = 0; i < node.input_size(); ++i) {
      Reading* reading = inputs[i] = read(node.input(i), names, &node, i);
      if (reading == nullptr) continue;
      if (reading->is_by("Gemm") && i == 2) reading->matrix = inputs[1];
      if (reading->is_by_recurrent_layer() && i > 2) reading->matrix = inputs[2];
      if (reading->is_by("Add") && node.input_size() == 2) {
        reading->matrix = names.find(node.input(1 - i)).matrix;
      }
    }
    return {.matrix = node.op_type() == "MatMul" ? inputs[1] : nullptr};
  }

  Reading* read(const std::string& mention, const Names& names,
                const proto::NodeProto* node = nullptr, int input = 0) {
    const Initializer* initializer = names.find(mention).initializer;
    if (initializer == nullptr) return nullptr;
    return &readings.all.emplace_back(Reading{initializer, &mention, node, input});
  }

  TensorReader& tensors_;
  Contents contents_;
};

}  // namespace

Readings find_readings(const proto::GraphProto& graph, TensorReader& tensors) {
  Finder finder(tensors);
  finder.add(graph, nullptr);
  return std::move(finder.readings);
}

}  // namespace lmc::onnx
