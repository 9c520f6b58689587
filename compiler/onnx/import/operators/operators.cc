#include "compiler/onnx/import/operators/operators.h"

#include <map>

namespace lmc::onnx {

const Operator* find_operator(std::string_view name) {
  static const auto kByName = [] {
    std::map<std::string_view, Operator> by_name;
    for (const auto list :
         {control_flow_operators, convolution_operators, elementwise_operators, indexing_operators,
          loop_operators, movement_operators, padding_operators, product_operators,
          recurrent_operators, reduction_operators, resizing_operators, scattering_operators,
          source_operators}) {
      for (const Operator& each : list()) by_name.emplace(each.name, each);
    }
    return by_name;
  }();
  const auto found = kByName.find(name);
  return found == kByName.end() ? nullptr : &found->second;
}

}  // namespace lmc::onnx
