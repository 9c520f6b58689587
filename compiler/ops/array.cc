#include "compiler/ops/array.h"

#include <algorithm>

#include "compiler/ir/rewrite.h"
#include "compiler/ops/checks.h"
#include "compiler/ops/ops.h"

namespace lmc {
namespace {

/// The elements go through a C++ compiler, as part of a kernel's source.
constexpr int64_t kMaxElements = int64_t{1} << 20;

void check(const std::vector<Number>& elements, const Type& type) {
  const Dim count = type.elements();
  if (count != std::ssize(elements) || !std::ranges::all_of(type.shape, &Dim::is_static)) {
    throw Error("array: {} elements do not make {}", elements.size(), type);
  }
  if (std::ssize(elements) > kMaxElements) {
    throw Error("array: {} has more than {} elements\n  to fix: make it a parameter or an input",
                type, kMaxElements);
  }
  for (const Number& element : elements) {
    if (can_hold(type.dtype, element)) continue;
    throw Error("array: {} cannot hold {}", type.dtype, element.nearest());
  }
}

Types infer_array(const Node& node) {
  require_operands(node, 0);
  check(elements_of(node), declared_type(node));
  return {declared_type(node)};
}

Attribute to_list(const std::vector<Number>& elements, DType dtype) {
  if (is_float(dtype)) {
    std::vector<double> numbers(elements.size());
    std::ranges::transform(elements, numbers.begin(), &Number::nearest);
    return numbers;
  }
  std::vector<int64_t> integers(elements.size());
  std::ranges::transform(elements, integers.begin(), [](const Number& element) {
    return element.wide() ? *element.wide() : static_cast<int64_t>(element.nearest());
  });
  return integers;
}

}  // namespace

const RegisteredOp kArray({.name = "array", .infer = infer_array});

std::vector<Number> elements_of(const Node& array) {
  if (array.has("elements")) {
    const Attribute& list = array.attributes.at("elements");
    if (const auto* numbers = std::get_if<std::vector<double>>(&list)) {
      return {numbers->begin(), numbers->end()};
    }
    if (const auto* integers = std::get_if<Axes>(&list))
      return {integers->begin(), integers->end()};
  }
  reject(array, "needs the attribute 'elements', a list of numbers");
}

Value constant_array(const std::vector<Number>& elements, Type type) {
  check(elements, type);
  if (elements.empty()) return zeros(std::move(type));
  if (elements.size() == 1) return constant(elements[0], std::move(type));
  const Attribute list = to_list(elements, type.dtype);
  return create(kArray, {}, {{"elements", list}}, std::move(type)).result();
}

}  // namespace lmc
