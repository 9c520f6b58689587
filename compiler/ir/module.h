#pragma once

#include <list>
#include <map>
#include <string>
#include <vector>

#include "compiler/ir/graph.h"

namespace lmc {

/// How a global gets its first value.
struct Fill {
  enum class Kind { kConstant, kUniform, kNormal, kSeed };
  Kind kind = Kind::kConstant;
  double a = 0;  ///< the constant, the lower bound or the mean
  double b = 0;  ///< the upper bound or the deviation

  /// Throws Error for an integer that `a` would round.
  static Fill constant(Number number);

  friend bool operator==(const Fill&, const Fill&) = default;
};

/// A tensor that lasts between calls. Within a call, `load` sees the value at its start, and
/// `store` takes effect at its end.
struct Global {
  enum class Kind {
    kParameter,  ///< saved in the weights file
    kState,
    kDerived,  ///< the compiler's copy of a parameter in another form; callers never see it
  };
  std::string name;
  Kind kind = Kind::kState;
  Type type;
  Fill fill;
};

/// "parameter", "state" or "derived"
std::string to_string(Global::Kind kind);

/// An entry point. Its arguments' names and `output_names` name tensors of the plan, so entry
/// points that use one name share the tensor and must agree on its type.
struct Function {
  std::string name;
  Region body;
  std::vector<std::string> output_names;  ///< one for each of body.yields
};

/// The function that recomputes derived globals. No user's function can have this name.
inline constexpr std::string_view kRefreshFunction = "lmc.refresh";

struct Module {
  Bindings dimensions;  ///< every symbolic dimension, with its default or its bound extent
  std::map<std::string, std::string> properties;  ///< for the tools: the training recipe
  std::vector<Global> globals;
  std::list<Function> functions;

  /// These throw Error for an unknown name.
  const Global& global(std::string_view name) const;
  const Function& function(std::string_view name) const;
};

}  // namespace lmc
