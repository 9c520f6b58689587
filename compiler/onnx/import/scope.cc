#include "compiler/onnx/import/scope.h"

#include "compiler/analysis/verify.h"
#include "compiler/ir/names.h"
#include "compiler/ir/rewrite.h"
#include "compiler/onnx/import/operators/operators.h"
#include "compiler/onnx/import/operators/remainders.h"
#include "compiler/onnx/import/safe_names.h"
#include "compiler/onnx/schema.h"
#include "support/error.h"

namespace lmc::onnx {
namespace {

/// Operators compute small integers in i32, so what they give must wrap around.
void keep_small(const Operator& known, const Operation& operation, Tensors& results) {
  if (!known.typed_like || !operation.has_input(*known.typed_like)) return;
  const std::optional<SmallIntegers> small = operation.input(*known.typed_like).small;
  for (Tensor& result : results) {
    if (!small || result.small || result.type.dtype != DType::kI32) continue;
    result = {wrap_around(operation.recorder().value_of(result), *small), small};
  }
}

}  // namespace

void Scope::define(const std::string& name, Tensor tensor) {
  if (tensor.type.rank() > kMaxRank) throw Error("{} has more than {} axes", quote(name), kMaxRank);
  if (tensor.value && tensor.value.name().empty()) tensor.value.named(to_safe_name(name));
  if (!tensors_.emplace(name, std::move(tensor)).second) {
    throw Error("{} is defined twice", quote(name));
  }
}

const Tensor& Scope::find(const std::string& mention) const {
  if (const auto found = tensors_.find(mention); found != tensors_.end()) {
    const auto parameter = context_.mentions.find(&mention);
    return parameter == context_.mentions.end() ? found->second : parameter->second;
  }
  if (outer_ == nullptr) throw Error("{} is not defined before its use", quote(mention));
  return outer_->find(mention);
}

Tensors Scope::record(const proto::GraphProto& graph) {
  for (const proto::TensorProto& initializer : graph.initializer()) {
    define(initializer.name(), Tensor({&context_.tensors.read(initializer), initializer.name()}));
  }
  for (const proto::NodeProto& node : graph.node()) record(node);
  Tensors outputs;
  for (const proto::ValueInfoProto& output : graph.output()) outputs.push_back(find(output.name()));
  return outputs;
}

void Scope::record(const proto::NodeProto& node) {
  Operation operation(node, *this);
  try {
    const Operator& known = *find_operator(node.op_type());
    if (operation.input_count() > known.max_inputs) {
      throw Error("it has {} inputs, and takes at most {}", node.input_size(), known.max_inputs);
    }
    const std::list<Node>& nodes = InsertionPoint::current().region().nodes;
    const int64_t earlier = std::ssize(nodes);
    Tensors results = known.record(operation);
    keep_small(known, operation, results);
    context_.recorder.count_ops(std::ssize(nodes) - earlier);
    operation.refuse_unread_attributes();
    for (int i = 0; i < node.output_size(); ++i) {
      if (node.output(i).empty()) continue;
      if (i >= std::ssize(results)) throw Error("its output {} is not supported", i);
      define(node.output(i), results[i]);
    }
  } catch (const Error& flaw) {
    throw Error("{} {}: {}", node.op_type(),
                quote(node.name().empty() ? operation.name() : node.name()), flaw.what());
  }
}

}  // namespace lmc::onnx
