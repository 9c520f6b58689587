#include "compiler/backends/scalar_text.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>

#include "support/error.h"

namespace lmc {
namespace {

// An infinity, which a reduction starts from, becomes the type's limit.
template <class Integer>
std::string integer_literal(Number number, std::string_view suffix) {
  using Limits = std::numeric_limits<Integer>;
  if (const std::optional<int64_t> wide = number.wide()) return strf("{}{}", *wide, suffix);
  const double nearest = number.nearest();
  // The least value has no literal of its own.
  if (!(nearest > static_cast<double>(Limits::min())))
    return strf("(-{}{} - 1)", Limits::max(), suffix);
  const bool fits = nearest < static_cast<double>(Limits::max());
  return strf("{}{}", fits ? static_cast<Integer>(nearest) : Limits::max(), suffix);
}

}  // namespace

std::string type_name(DType dtype) {
  constexpr std::array kNames{"bool", "int", "i64", "bf16", "float", "double"};
  return kNames.at(static_cast<size_t>(dtype));
}

std::string literal(Number written, DType dtype) {
  const double number = written.nearest();
  const auto single = static_cast<float>(number);
  switch (dtype) {
    case DType::kBool:
      return number != 0 ? "true" : "false";
    case DType::kI32:
      return integer_literal<int32_t>(written, "");
    case DType::kI64:
      return integer_literal<int64_t>(written, "ll");
    case DType::kBF16:
      return strf("bf16({})", literal(number, DType::kF32));
    case DType::kF32:
      return std::isfinite(single)
                 ? strf("{:.8e}f", single)
                 : strf("bit_cast<float>({:#x}u)", std::bit_cast<uint32_t>(single));
    case DType::kF64:
      break;
  }
  return std::isfinite(number)
             ? strf("{:.16e}", number)
             : strf("bit_cast<double>({:#x}ull)", std::bit_cast<uint64_t>(number));
}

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
