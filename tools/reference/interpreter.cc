#include "tools/reference/interpreter.h"

#include <algorithm>
#include <unordered_map>

#include "compiler/ir/op_def.h"
#include "compiler/ops/contraction.h"
#include "support/error.h"
#include "tools/reference/operations.h"

namespace lmc {
namespace {

using reference::count;
using reference::evaluate;
using reference::Operation;
using reference::Tensor;

const Elements& find(const NamedElements& tensors, const std::string& name) {
  const auto found = tensors.find(name);
  if (found == tensors.end()) throw Error("the tensor '{}' has no value yet", name);
  return found->second;
}

/// One call of an entry point.
class Call {
 public:
  Call(const Bindings& dimensions, const NamedElements& tensors,
       const Interpreter::Disturbance& disturb)
      : dimensions_(dimensions), tensors_(tensors), disturb_(disturb) {}

  /// Returns the outputs and what was stored.
  NamedElements run(const Function& function) {
    for (Value argument : function.body.arguments()) set(argument, find(tensors_, argument.name()));
    run(function.body);
    for (size_t i = 0; i < function.output_names.size(); ++i) {
      written_[function.output_names[i]] = get(function.body.yields[i]);
    }
    return std::move(written_);
  }

 private:
  Extents extents(Value value) const { return evaluate(value.shape(), dimensions_); }
  const Elements& get(Value value) const { return values_.at(value).elements; }

  void set(Value value, Elements elements) {
    if (std::ssize(elements) != count(extents(value))) {
      throw Error("{} is {}, but has {} elements", value, value.type(), elements.size());
    }
    values_[value] = {extents(value), std::move(elements)};
  }

  void run(const Region& region) {
    for (const Node& node : region.nodes) {
      const std::string_view op = node.op().name;
      if (op == "scan") {
        run_scan(node);
      } else if (op == "load") {
        set(node.result(), find(tensors_, node.text("global")));
      } else if (op == "store") {
        written_[node.text("global")] = get(node.operand(0));
      } else {
        Operation operation{node, dimensions_, {}, extents(node.result())};
        for (Value operand : node.operands) operation.operands.push_back(&values_.at(operand));
        Elements result = compute(operation);
        if (disturb_) disturb_(node, result);
        set(node.result(), std::move(result));
      }
    }
  }

  void run_scan(const Node& node) {
    const Region& body = *node.body;
    const size_t carries = node.integer("carries");
    const int64_t steps = node.dim("steps").evaluate(dimensions_);

    std::vector<Elements> results;
    for (Value result : node.results()) {
      const size_t i = result.index();
      results.push_back(i < carries ? get(node.operand(i)) : Elements(count(extents(result))));
    }
    for (int64_t step = 0; step < steps; ++step) {
      const int64_t time = node.integer("reverse") ? steps - 1 - step : step;
      for (Value argument : body.arguments()) {
        const size_t i = argument.index();
        set(argument, i < carries ? results[i] : row(get(node.operand(i)), time, steps));
      }
      run(body);
      for (size_t i = 0; i < results.size(); ++i) {
        const Elements& yielded = get(body.yields[i]);
        const int64_t offset = i < carries ? 0 : time * std::ssize(yielded);
        std::ranges::copy(yielded, results[i].begin() + offset);
      }
    }
    for (Value result : node.results()) set(result, std::move(results[result.index()]));
  }

  static Elements row(const Elements& sequence, int64_t time, int64_t steps) {
    const int64_t size = std::ssize(sequence) / steps;
    return {sequence.begin() + time * size, sequence.begin() + (time + 1) * size};
  }

  const Bindings& dimensions_;
  const NamedElements& tensors_;
  const Interpreter::Disturbance& disturb_;
  NamedElements written_;
  std::unordered_map<Value, Tensor> values_;
};

double nanoseconds_for(const Region& region, const Bindings& dimensions) {
  constexpr double kPerElement = 5;
  constexpr double kPerTerm = 0.7;
  const auto number = [&](const Dim& dim) { return static_cast<double>(dim.evaluate(dimensions)); };
  double total = 0;
  for (const Node& node : region.nodes) {
    if (node.body) total += number(node.dim("steps")) * nanoseconds_for(*node.body, dimensions);
    const double terms = node.op().name == "contract" ? number(Contraction::of(node).depth()) : 0;
    for (Value result : node.results()) {
      total += number(result.type().elements()) * (kPerElement + kPerTerm * terms);
    }
  }
  return total;
}

}  // namespace

double Interpreter::estimate_seconds(const Module& module) {
  double seconds = 0;
  for (const Function& function : module.functions) {
    seconds += 1e-9 * nanoseconds_for(function.body, module.dimensions);
  }
  return seconds;
}

Interpreter::Interpreter(const Module& module, Disturbance disturb)
    : module_(&module), disturb_(std::move(disturb)) {
  for (const Global& global : module.globals) {
    if (global.fill.kind != Fill::Kind::kConstant) continue;
    const int64_t size = count(evaluate(global.type.shape, module.dimensions));
    tensors_[global.name] = Elements(size, global.fill.a);
  }
}

void Interpreter::write(const std::string& tensor, const Elements& elements) {
  tensors_[tensor] = elements;
}

void Interpreter::run(const std::string& entry) {
  NamedElements written =
      Call(module_->dimensions, tensors_, disturb_).run(module_->function(entry));
  for (auto& [name, elements] : written) tensors_[name] = std::move(elements);
}

Elements Interpreter::read(const std::string& tensor) { return find(tensors_, tensor); }

}  // namespace lmc
