// Records a model. docs/builder.md is the guide, and models/ has examples.
#pragma once

#include <functional>
#include <map>
#include <set>
#include <string>
#include <string_view>
#include <utility>

#include "compiler/ir/module.h"
#include "compiler/ops/ops.h"

namespace lmc {

inline Fill filled_with(Number number) { return Fill::constant(number); }
inline Fill uniform(double low, double high) { return {Fill::Kind::kUniform, low, high}; }
inline Fill normal(double mean, double deviation) { return {Fill::Kind::kNormal, mean, deviation}; }

/// The entry point that is being recorded. Ops add themselves to it; this is its way to what lies
/// outside the graph: inputs, outputs, parameters, state and chance.
class EntryPoint {
 public:
  EntryPoint(const EntryPoint&) = delete;
  EntryPoint& operator=(const EntryPoint&) = delete;

  /// Entry points that use one name for an input or an output share the tensor.
  Value input(std::string name, Type type);
  void output(std::string name, Value value);

  /// An f32 tensor of the weights file, as it is when the call starts. The first mention of a name
  /// declares it, and later ones, in any entry point, must agree.
  Value parameter(std::string name, Shape shape, Fill fill);
  /// The same for a tensor that lasts from call to call, but is not in the weights file.
  Value state(std::string name, Type type, Fill fill = {});
  /// A parameter or state that the model has already.
  Value global(std::string_view name) { return read(module_.global(name)); }
  /// The parameters that this entry point has asked for so far, in that order.
  const Values& parameters() const { return parameters_; }

  /// When the call ends, a parameter or state that is `current` becomes `next`.
  void update(Value current, Value next);

  /// f32 in [0, 1), drawn anew at every call, and inside a scan for every step.
  Value random_uniform(Shape shape);
  /// The same for bools that are true with the given probability.
  Value random_mask(Shape shape, double probability);

 private:
  friend class Builder;
  EntryPoint(Module& module, Function& function) : module_(module), function_(function) {}

  Value read(Global global);
  Value draw(Shape shape, const std::function<Value(Value)>& transform);
  void require_outside_scan(std::string_view action) const;
  void finish();

  Module& module_;
  Function& function_;
  std::map<std::string, Value> loads_;
  std::set<std::string> updated_;
  Values parameters_;
  int64_t draws_ = 0;
};

/// Every mistake is an Error that quotes the model's own names.
class Builder {
 public:
  Builder() = default;
  /// Goes on with a model that was recorded earlier.
  explicit Builder(Module module) : module_(std::move(module)) {}

  /// An extent that is fixed when the model is compiled, by default to `usual_extent`.
  Dim dimension(const std::string& name, int64_t usual_extent);
  /// A note for the tools, such as a learning rate.
  void property(const std::string& name, std::string value);

  /// Calls `record` once. If that throws, the model is left as it was.
  void entry_point(std::string name, const std::function<void(EntryPoint&)>& record);

  /// The verified model, for `write_model` or `compile`. The builder is then empty.
  Module finish();

 private:
  Module module_;
};

}  // namespace lmc
