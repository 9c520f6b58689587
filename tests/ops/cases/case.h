// The one table of cases that tests gradient rules, passes and back ends.
#pragma once

#include <functional>
#include <ostream>

#include "compiler/ir/module.h"
#include "tools/reference/executor.h"

namespace lmc::testing {

/// Makes a case's inputs and state, each with its data.
class Inputs {
 public:
  Inputs(Module& module, Function& function, std::string prefix, NamedElements& data)
      : module_(module), function_(function), prefix_(std::move(prefix)), data_(data) {}

  /// Uniform in [-scale, scale).
  Value floats(const Shape& shape, double scale = 1);
  /// Uniform in [0.5, 2).
  Value positive(const Shape& shape);
  /// In [0, limit).
  Value integers(const Shape& shape, int64_t limit, DType dtype = DType::kI32);
  Value given(const Type& type, const Elements& elements);

  /// A float global, loaded.
  Value global(const Shape& shape, Global::Kind kind = Global::Kind::kParameter);
  static void update(Value global, Value next);

 private:
  std::string next_name() const;
  int64_t count(const Shape& shape) const;

  Module& module_;
  Function& function_;
  std::string prefix_;
  NamedElements& data_;
  int made_ = 0;
};

struct Case {
  std::string name;
  Values (*build)(Inputs& in);  ///< returns the outputs
  /// False where the gradient is by design not the slope: at a tie, or behind stop_gradient.
  bool is_smooth = true;
  /// True if the case itself casts to bf16, which the interpreter does not round.
  bool uses_bf16 = false;
  /// The same for f16, which has the digits of tf32.
  bool uses_f16 = false;
};

/// Cases that a back end compiles together.
struct Group {
  std::string name;
  std::vector<Case> cases;
};

inline void PrintTo(const Group& group, std::ostream* out) { *out << group.name; }

/// A symbolic dimension that cases may use.
inline constexpr const char* kSymbol = "n";

Group elementwise_cases();
Group movement_cases();
Group reduction_cases();
Group product_cases();
Group contraction_cases();
Group convolution_cases();
Group indexing_cases();
Group state_cases();
Group scan_cases();
Group recurrent_cases();
Group composite_cases();
Group f16_cases();

inline std::vector<Group> all_groups() {
  return {elementwise_cases(), movement_cases(),  reduction_cases(), product_cases(),
          contraction_cases(), indexing_cases(),  state_cases(),     scan_cases(),
          recurrent_cases(),   composite_cases(), f16_cases(),       convolution_cases()};
}

/// A case as entry points of a module.
struct RecordedCase {
  /// An input and its gradient, or an output and its weight in the loss.
  struct Pair {
    std::string tensor;
    std::string cotangent;
  };

  std::string forward;
  /// Gives the gradients of the sum of output * weight. Empty without float inputs and outputs.
  std::string backward;
  std::vector<Pair> float_inputs;
  std::vector<Pair> float_outputs;
  NamedElements data;                ///< for every input, weight and global
  std::vector<std::string> results;  ///< every output, gradient and global
};

RecordedCase record(const Case& test_case, Module& module);

/// Writes the data, calls the entry points twice, so that what they store counts, and reads the
/// results.
NamedElements run(const RecordedCase& recorded, Executor& executor);

/// One line for each result that is further than `tolerance` from the expected one.
std::string mismatches(const NamedElements& actual, const NamedElements& expected,
                       double tolerance);

}  // namespace lmc::testing
