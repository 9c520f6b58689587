#include "compiler/backends/scalar_text.h"

#include <algorithm>

#include "support/error.h"

namespace lmc {

std::string expand(std::string pattern, const std::vector<std::string>& operands) {
  for (size_t i = 0; i < operands.size(); ++i) {
    pattern = replace_all(std::move(pattern), strf("{{{}}}", i), operands[i]);
  }
  return pattern;
}

std::vector<std::string> parameters(const std::vector<Argument>& arguments) {
  std::vector<std::string> declarations;
  for (const Argument& argument : arguments) {
    declarations.push_back(strf("{}{}*{} a{}", argument.is_written ? "" : "const ",
                                type_name(argument.dtype),
                                argument.may_alias ? "" : " __restrict__", declarations.size()));
  }
  return declarations;
}

std::vector<std::string> coordinates(const std::string& flat, const Extents& extents) {
  const Extents strides = row_major_strides(extents);
  std::vector<std::string> texts;
  for (size_t axis = 0; axis < extents.size(); ++axis) {
    texts.push_back(flat + (strides[axis] > 1 ? strf(" / {}", strides[axis]) : "") +
                    (axis > 0 ? strf(" % {}", extents[axis]) : ""));
  }
  return texts;
}

std::string ScalarText::index_type() const {
  return strf("using index_t = {};", graph_.has_wide_indices() ? "i64" : "int");
}

std::string ScalarText::type(ScalarId id) const {
  return graph_[id].is_index ? "index_t" : type_name(graph_[id].dtype);
}

std::string ScalarText::name(ScalarId id) const { return strf("v{}{}", id, subscript_(id)); }

std::string ScalarText::index(const Index& index) const {
  std::vector<std::string> terms;
  for (const auto& [scalar, coefficient] : index.terms) {
    terms.push_back(name(scalar) + (coefficient == 1 ? "" : strf(" * {}", coefficient)));
  }
  if (index.constant != 0 || terms.empty()) terms.push_back(strf("{}", index.constant));
  return join(terms, " + ");
}

std::string ScalarText::expression(ScalarId id) const {
  const Scalar& scalar = graph_[id];
  switch (scalar.kind) {
    case Scalar::Kind::kConstant:
      return literal(scalar.number, scalar.dtype);
    case Scalar::Kind::kIndex:
      return index(scalar.index);
    case Scalar::Kind::kQuotient:
      return strf("({}) / {}", index(scalar.index), scalar.integer);
    case Scalar::Kind::kRemainder:
      return strf("({}) % {}", index(scalar.index), scalar.integer);
    case Scalar::Kind::kLoad:
      return strf("a{}[{}]", scalar.integer, index(scalar.index));
    case Scalar::Kind::kApply: {
      std::vector<std::string> operands;
      for (ScalarId operand : scalar.operands) operands.push_back(name(operand));
      return strf("{}({})", type(id), expand(scalar.pattern, operands));
    }
    default:
      throw InternalError("scalar {} is used before its emitter defines it", id);
  }
}

std::string ScalarText::fold(ScalarId reduction, const std::string& a, const std::string& b) const {
  return strf("{}({})", type(reduction), expand(graph_[reduction].pattern, {a, b}));
}

std::string ScalarText::store(const Store& store) const {
  return strf("a{}[{}] = {};", store.argument, index(store.index), name(store.value));
}

}  // namespace lmc
