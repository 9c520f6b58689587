#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "compiler/ir/number.h"

namespace lmc {

enum class DType { kBool, kI32, kI64, kBF16, kF32, kF64, kF16 };

/// All that the compiler knows about an element type.
struct ElementType {
  DType dtype;
  std::string_view name;
  int64_t bytes;
  int fraction_bits;            ///< 0 unless it is a float
  std::string_view in_kernels;  ///< its name in generated source
  std::string_view in_onnx;
};

/// In the order of DType.
std::span<const ElementType> element_types();
const ElementType& element_type(DType dtype);

bool is_float(DType dtype);
/// A float narrower than f32. It is only for storing: ops compute in f32 and round the result.
bool is_short_float(DType dtype);
/// f32 for a short float, and any other type itself.
DType computed_in(DType dtype);
/// Whether both are floats, and a cast from the first to the second changes no value.
bool widens_exactly(DType from, DType to);
int64_t byte_size(DType dtype);
std::string to_string(DType dtype);
/// The inverse of to_string. Throws Error with the choices.
DType parse_dtype(std::string_view text);
/// Whether the number is a value of the type. Floats take any number, and round it.
bool can_hold(DType dtype, Number number);

using Bindings = std::map<std::string, int64_t>;

/// An extent: a number, or a polynomial in named dimensions, such as `steps*batch+1`.
/// Arithmetic that overflows throws Error.
///
/// A bounded dimension gets its value with each call: see bounds.h.
class Dim {
 public:
  Dim(int64_t extent = 0) : constant_(extent) {}  // NOLINT(google-explicit-constructor)
  /// With `bounds`, which has all of the module's bounded dimensions, it is one of those.
  static Dim symbol(std::string name, std::shared_ptr<const Bindings> bounds = {});
  /// One term: the coefficient times each symbol.
  static Dim product(int64_t coefficient, const std::vector<std::string>& symbols);

  bool is_static() const { return !symbols_; }
  /// Null unless it depends on a bounded dimension.
  const Bindings* bounds() const { return symbols_ ? symbols_->bounds.get() : nullptr; }
  /// Unless static, throws NeedsFixedShape if it is bounded, and else InternalError.
  int64_t extent() const;
  /// Its value with every dimension at its bound. For estimates and tilings, never for results.
  int64_t bound() const { return bounds() ? evaluate(*bounds()) : extent(); }
  /// Throws Error if a symbol has no binding.
  int64_t evaluate(const Bindings& bindings) const;

  friend Dim operator+(const Dim& a, const Dim& b);
  friend Dim operator-(const Dim& a, const Dim& b);
  friend Dim operator*(const Dim& a, const Dim& b);
  /// Nothing unless the quotient is a polynomial too.
  std::optional<Dim> divided_by(const Dim& divisor) const;
  friend bool operator==(const Dim& a, const Dim& b) {
    return a.constant_ == b.constant_ && (a.symbols_ == b.symbols_ || a.terms() == b.terms());
  }
  friend std::string to_string(const Dim& dim);

  /// Each sorted product of symbols, with its coefficient.
  using Terms = std::map<std::vector<std::string>, int64_t>;
  const Terms& terms() const;
  int64_t constant() const { return constant_; }

 private:
  struct Symbols {
    Terms terms;
    std::shared_ptr<const Bindings> bounds;
  };

  /// Of the same dimensions as `a` and `b`.
  Dim(int64_t constant, Terms terms, const Dim& a, const Dim& b);

  std::shared_ptr<const Symbols> symbols_;  // null if static
  int64_t constant_;
};

using Shape = std::vector<Dim>;
using Extents = std::vector<int64_t>;
using Axes = std::vector<int64_t>;

Shape to_shape(const Extents& extents);
/// Every extent must be static.
Extents to_extents(const Shape& shape);
/// "[steps,8,64]"
std::string to_string(const Shape& shape);

struct Type {
  DType dtype = DType::kF32;
  Shape shape;

  int64_t rank() const { return static_cast<int64_t>(shape.size()); }
  bool is_float() const { return lmc::is_float(dtype); }
  Dim elements() const;
  /// These two need every dimension bound.
  Extents extents() const;
  int64_t bytes() const;

  friend bool operator==(const Type& a, const Type& b) = default;
};

/// "f32[steps,8,64]"; a scalar is "f32[]".
std::string to_string(const Type& type);

}  // namespace lmc
