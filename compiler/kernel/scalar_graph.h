#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include "compiler/kernel/memory.h"

namespace lmc {

using ScalarId = int;

/// An affine function of integer scalars.
struct Index {
  Dim constant;
  std::map<ScalarId, Dim> terms;  ///< each scalar's coefficient, never 0

  static Index of(ScalarId scalar) { return {0, {{scalar, 1}}}; }

  friend Index operator+(Index a, const Index& b);
  friend Index operator+(Index a, const Dim& b) { return std::move(a) + Index{b}; }
  friend Index operator*(Index a, const Dim& factor);
  friend bool operator==(const Index&, const Index&) = default;
  /// Some order, for keys.
  friend bool operator<(const Index& a, const Index& b);
};

using Indices = std::vector<Index>;

/// The least and the greatest value of an integer.
struct Range {
  Dim low;
  Dim high;
};

/// One value in a kernel's body.
struct Scalar {
  enum class Kind {
    kVariable,   ///< of a loop; the emitter defines it
    kExternal,   ///< any other value that the emitter defines
    kConstant,   ///< `number`
    kIndex,      ///< `index`
    kQuotient,   ///< `index` / `divisor`
    kRemainder,  ///< `index` % `divisor`
    kLoad,       ///< element `index` of argument `integer`
    kApply,      ///< `pattern` of the operands
    kReduce,     ///< `pattern` folded over operand 0 across loop `integer`, from `number`
  };
  Kind kind;
  DType dtype = DType::kI64;
  std::vector<ScalarId> operands;  ///< including those that `index` mentions
  Index index;
  std::string pattern;  ///< C++, with {0}, {1}, ... for the operands
  int64_t integer = 0;
  Dim divisor;
  Number number;

  bool is_index = false;  ///< it has the kernel's index type, and lies in `range`
  Range range;
  uint64_t variables = 0;  ///< a bit for each variable that it depends on
  int level = 0;           ///< how many reductions or exchanges come before it, one after another

  static constexpr std::string_view kDraw =
      "random_uniform(";  ///< starts a random number's pattern
  bool is_draw() const { return pattern.starts_with(kDraw); }
  /// Of a function that an op defines for the back ends, such as exp.
  bool is_function_call() const { return pattern.ends_with("_({0})"); }
};

/// A pointer parameter of a kernel.
struct Argument {
  Address address;
  DType dtype;
  bool is_read = false;
  bool is_written = false;
  bool may_alias = false;  ///< another argument may point to the same memory
};

/// The scalars of one kernel, each after its operands. Equal scalars are made once.
class ScalarGraph {
 public:
  static constexpr int kMaxVariables = 64;

  const Scalar& operator[](ScalarId id) const { return scalars_.at(id); }
  ScalarId size() const { return static_cast<ScalarId>(scalars_.size()); }
  const std::vector<Argument>& arguments() const { return arguments_; }
  int variable_count() const { return variable_count_; }
  Dim extent(ScalarId variable) const { return (*this)[variable].range.high + 1; }
  bool depends_on(ScalarId id, ScalarId variable) const {
    return ((*this)[id].variables & (*this)[variable].variables) != 0;
  }
  /// The short float that the scalar is a copy of, or else the scalar.
  ScalarId before_widening(ScalarId id) const;
  uint64_t bits_of(const std::vector<ScalarId>& variables) const;
  /// Whether some index needs more than 32 bits.
  bool has_wide_indices() const { return has_wide_indices_; }

  /// How many bounded dimensions the kernel takes after its pointers: all of them, or none.
  size_t dimension_count() const { return dimension_count_; }
  /// The extent as C++, for a pattern.
  std::string text_of(const Dim& extent);

  ScalarId variable(const Dim& extent);
  ScalarId external(DType dtype, uint64_t variables, int level);
  ScalarId constant(Number number, DType dtype);
  ScalarId apply(std::string pattern, std::vector<ScalarId> operands, DType dtype);
  ScalarId reduce(std::string pattern, double identity, ScalarId operand, int loop,
                  const std::vector<ScalarId>& point);
  ScalarId load(const View& view, const Indices& at);
  ScalarId load(int argument, const Index& index);

  ScalarId scalar(const Index& index);
  /// An index that `pattern` computes and keeps within `range`.
  Index bounded(std::string pattern, ScalarId operand, Range range);
  /// The index times an integer that is known only when the kernel runs.
  Index scaled(const Index& index, ScalarId factor);
  /// These two are for indices that are never negative.
  Index quotient(const Index& index, const Dim& divisor);
  Index remainder(const Index& index, const Dim& divisor);
  Range range(const Index& index) const;

  /// The row-major position of `at`, and back.
  Index flatten(const Indices& at, const Shape& extents);
  Indices unflatten(const Index& position, const Shape& extents);
  /// Where an element lies, counted from the view's base.
  Index locate(const View& view, const Indices& at);

  /// For a sum that the caller has made: the kernel's index type and dimensions then allow for it.
  Index noted(Index index) {
    note_range(index);
    return index;
  }

  /// The parameter that holds an address, which the kernel will write to.
  int output(const Address& address, DType dtype);
  /// The same for one that it will read.
  int input(const Address& address, DType dtype);
  void allow_aliasing(const std::set<BufferId>& buffers);

  /// For rewriting: a graph with the same arguments, which can adopt this one's scalars once their
  /// operands are renumbered.
  ScalarGraph without_scalars() const;
  ScalarId adopt(Scalar scalar);

  /// The scalars that `roots` are computed from, themselves included, in order of definition.
  /// The search does not enter those that `is_known` accepts.
  template <class Predicate>
  std::vector<ScalarId> needed_by(const std::vector<ScalarId>& roots, Predicate is_known) const {
    std::vector<bool> wanted(scalars_.size());
    for (ScalarId root : roots) wanted[root] = true;
    std::vector<ScalarId> needed;
    for (ScalarId id = size(); id-- > 0;) {
      if (!wanted[id] || is_known(id)) continue;
      needed.push_back(id);
      for (ScalarId operand : scalars_[id].operands) wanted[operand] = true;
    }
    return {needed.rbegin(), needed.rend()};
  }

 private:
  ScalarId intern(Scalar scalar);
  int argument(const Address& address, DType dtype);
  Index divide(Scalar::Kind kind, const Index& index, const Dim& divisor);
  Index rejoin_divisions(Index index) const;
  void note_range(const Index& index);
  void note_dimensions(const Dim& extent);

  std::vector<Scalar> scalars_;
  std::map<std::string, ScalarId> interned_;
  std::vector<Argument> arguments_;
  int variable_count_ = 0;
  size_t dimension_count_ = 0;
  bool has_wide_indices_ = false;
};

/// A write of one element.
struct Store {
  int argument;
  Index index;
  ScalarId value;
};

/// The scalars that the stores need.
std::vector<ScalarId> operands_of(const std::vector<Store>& stores);

}  // namespace lmc
