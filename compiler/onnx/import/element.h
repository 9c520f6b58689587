#pragma once

#include <optional>
#include <vector>

#include "compiler/onnx/import/integer.h"

namespace lmc::onnx {

/// One element of a tensor, as it is known before the graph runs.
///
/// Exporters compute extents in floats too, as in `floor(float(width) * 0.5)`. So a float that
/// depends on a dimension is a fraction, for as long as the float's own rounding cannot matter.
struct Element {
  Integer numerator;
  Integer denominator = 1;
  /// A float that depends on no dimension, in place of those two.
  std::optional<double> real = {};

  static Element of(Number number, DType dtype);

  std::optional<double> number() const;
  /// Nothing unless it is plainly a whole number.
  std::optional<Integer> whole() const;
};

using Elements = std::vector<Element>;

/// An elementwise op on elements of the type `from`. Nothing if that cannot be told yet.
std::optional<Element> apply(const OpDef& op, const Elements& operands, DType from, DType to);

}  // namespace lmc::onnx
