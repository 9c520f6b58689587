#include "compiler/onnx/export/extent_writer.h"

#include <algorithm>

#include "compiler/ir/division.h"
#include "compiler/onnx/element_types.h"

namespace lmc::onnx {

void ExtentWriter::find_in(const std::string& input, const Shape& shape) {
  for (int64_t axis = 0; axis < std::ssize(shape); ++axis) {
    const Dim& dim = shape[axis];
    if (dim.terms().size() != 1) continue;
    const auto& [symbols, factor] = *dim.terms().begin();
    if (symbols.size() != 1 || Quotient::of(symbols.front())) continue;
    std::string extent = graph_.add("Shape", {input}, {{"start", axis}, {"end", axis + 1}});
    if (dim.constant() != 0) extent = graph_.add("Sub", {extent, graph_.list({dim.constant()})});
    if (factor != 1) extent = graph_.add("Div", {extent, graph_.list({factor})});
    define(symbols.front(), extent);
  }
}

void ExtentWriter::define(const std::string& dimension, const std::string& list) {
  if (!fixed_.contains(dimension)) dynamic_.emplace(dimension, list);
}

Dim ExtentWriter::resolve(const Dim& dim) const {
  return substitute(dim, [this](const std::string& name) {
    return dynamic_.contains(name) ? Dim::symbol(name) : defaults_.at(name);
  });
}

std::string ExtentWriter::list(const Shape& shape) {
  Shape resolved;
  for (const Dim& dim : shape) resolved.push_back(resolve(dim));
  if (std::ranges::all_of(resolved, &Dim::is_static)) {
    return graph_.list(Type{DType::kI64, resolved}.extents());
  }
  std::string& name = lists_[to_string(resolved)];
  if (!name.empty()) return name;
  if (resolved.size() == 1) return name = compute(resolved.front());
  Names parts;
  for (const Dim& dim : resolved) parts.push_back(list({dim}));
  return name = graph_.add("Concat", parts, {{"axis", int64_t{0}}});
}

std::string ExtentWriter::scalar(const Dim& dim) {
  return graph_.add("Squeeze", {list({dim}), graph_.list({0})});
}

std::string ExtentWriter::compute(const Dim& dim) {
  const auto combine = [this](const char* op, const std::string& a, const std::string& b) {
    return a.empty() ? b : graph_.add(op, {a, b});
  };
  const auto value_of = [this](const std::string& symbol) {
    const std::optional<Quotient> quotient = Quotient::of(symbol);
    if (!quotient) return dynamic_.at(symbol);
    return graph_.add("Div", {list({quotient->dividend}), graph_.list({quotient->divisor})});
  };
  std::string total = dim.constant() == 0 ? "" : graph_.list({dim.constant()});
  for (const auto& [symbols, coefficient] : dim.terms()) {
    std::string term = coefficient == 1 ? "" : graph_.list({coefficient});
    for (const std::string& symbol : symbols) term = combine("Mul", term, value_of(symbol));
    total = combine("Add", total, term);
  }
  return total;
}

void ExtentWriter::describe(proto::ValueInfoProto& info, const std::string& name,
                            const Type& type) const {
  info.set_name(name);
  proto::TypeProto::Tensor& tensor = *info.mutable_type()->mutable_tensor_type();
  tensor.set_elem_type(to_element_type(type.dtype));
  proto::TensorShapeProto& shape = *tensor.mutable_shape();
  for (const Dim& dim : type.shape) {
    const Dim resolved = resolve(dim);
    if (resolved.is_static()) {
      shape.add_dim()->set_dim_value(resolved.extent());
    } else {
      shape.add_dim()->set_dim_param(to_string(resolved));
    }
  }
}

}  // namespace lmc::onnx
