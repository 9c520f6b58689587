#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "models/roles.h"
#include "runtime/core/safetensors.h"
#include "tools/common/json.h"
#include "tools/compiling/model/model.h"
#include "tools/compiling/plan/compile_model.h"
#include "tools/training/session/caller.h"
#include "tools/training/session/divided_tensors.h"
#include "tools/training/session/flags.h"

namespace lmc {

/// The entry points that a command runs. A model is compiled without the others.
using Entries = std::vector<std::string>;

/// Those that update the model's parameters, and then `others`.
Entries training_entries(const Model& model, Entries others);

/// Where and how a session runs.
struct Placement {
  /// As "device", "device_name" and "precision".
  void add_to(JsonObject& result) const;

  std::string device;
  std::string device_name;
  std::string precision;
};

/// A model on its device, with its weights loaded. Each call is one of the C runtime's.
/// Among several ranks, all make the same calls, with tensors that hold the whole batch.
class Session {
 public:
  /// Takes the model's plan, or compiles its module. Says which device and precision it uses.
  Session(Model&& model, const RunFlags& flags, const Entries& entries, Caller& caller,
          int64_t seed = 1);

  Caller& caller() const { return caller_; }
  World& world() const { return caller_.world(); }
  /// Every rank must call these at the same points. One caller that asks to stop, stops them all.
  bool is_interrupted() const;
  void throw_if_interrupted() const;

  const models::Roles& roles() const { return roles_; }

  const lmc_plan& plan() const { return *plan_; }
  lmc_instance* instance() const { return instance_.get(); }
  /// Throws Error if the model has no such tensor.
  const lmc_tensor_info& tensor(const char* name) const;
  bool has_entry(std::string_view name) const;

  void write(const runtime::StoredTensor& tensor);
  /// Fills a tensor of any shape, in row-major order.
  void write(const char* name, const std::vector<double>& values);
  void write(const char* name, const std::vector<int32_t>& values);
  /// Fills a matrix of tokens, whose shape the caller has from `tensor`.
  void write_tokens(const lmc_tensor_info& tokens, const int32_t* ids);
  void write_scalar(const char* name, double value);
  void write_scalar(const char* name, int64_t value);
  void run(const char* entry);
  void reset_state(const std::string& prefix);
  void reset_state_in(const std::function<bool(models::Role)>& is_meant);
  double read_scalar(const char* name);
  std::vector<double> read(const char* name);
  /// Copies out the tensor's bytes.
  void read(const char* name, char* target) const;

  Placement placement() const;

 private:
  void write_dense(const char* name, lmc_dtype dtype, std::string_view bytes);
  void write_view(const char* name, const lmc_view& view);
  void compile(Model& model, const RunFlags& flags, const Entries& entries);
  void require_same_weights() const;

  Caller& caller_;
  models::Roles roles_;
  DividedTensors divided_;
  PlanHandle plan_;
  InstanceHandle instance_;
};

}  // namespace lmc
