#include "compiler/kernel/literal.h"

#include <bit>
#include <cmath>
#include <limits>

#include "support/format.h"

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

std::string type_name(DType dtype) { return std::string(element_type(dtype).in_kernels); }

std::string literal(Number written, DType dtype) {
  if (is_short_float(dtype)) return strf("{}({})", type_name(dtype), literal(written, DType::kF32));
  const double number = written.nearest();
  if (dtype == DType::kBool) return number != 0 ? "true" : "false";
  if (dtype == DType::kI32) return integer_literal<int32_t>(written, "");
  if (dtype == DType::kI64) return integer_literal<int64_t>(written, "ll");
  if (dtype == DType::kF32) {
    const auto single = static_cast<float>(number);
    return std::isfinite(single) ? strf("{:.8e}f", single)
                                 : strf("bit_cast<float>({:#x}u)", std::bit_cast<uint32_t>(single));
  }
  return std::isfinite(number)
             ? strf("{:.16e}", number)
             : strf("bit_cast<double>({:#x}ull)", std::bit_cast<uint64_t>(number));
}

// The spaces keep a table of one element from reading as an operand.
std::string table_lookup(const std::vector<Number>& elements, DType dtype) {
  const DType stored = computed_in(dtype);
  std::vector<std::string> literals;
  literals.reserve(elements.size());
  for (const Number& element : elements) literals.push_back(literal(element, stored));
  return strf("[](i64 i) {{ static const {} table[] = {{ {} }}; return table[i]; }}({{0}})",
              type_name(stored), join(literals, ", "));
}

}  // namespace lmc
