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

std::string dimension_list(size_t count, std::string_view type) {
  std::string text;
  for (size_t i = 0; i < count; ++i) text += strf(", {}{}d{}", type, type.empty() ? "" : " ", i);
  return text;
}

std::vector<std::string> coordinates(const std::string& flat, const std::vector<Formula>& extents) {
  std::vector<std::string> texts(extents.size());
  Formula stride = 1;
  for (size_t axis = extents.size(); axis-- > 0; stride = stride * extents[axis]) {
    texts[axis] = flat + (stride.is(1) ? "" : " / " + source_text(stride)) +
                  (axis > 0 ? " % " + source_text(extents[axis]) : "");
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
    terms.push_back(name(scalar) + (coefficient == 1 ? "" : " * " + source_text(coefficient)));
  }
  if (index.constant != 0 || terms.empty()) terms.push_back(source_text(index.constant));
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
      return strf("({}) / {}", index(scalar.index), source_text(scalar.divisor));
    case Scalar::Kind::kRemainder:
      return strf("({}) % {}", index(scalar.index), source_text(scalar.divisor));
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
