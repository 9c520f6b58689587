#include "tools/training/session/session.h"

#include <algorithm>
#include <functional>
#include <limits>
#include <map>
#include <numeric>
#include <optional>

#include "compiler/formats/text.h"
#include "runtime/core/c_api.h"
#include "runtime/core/dtype.h"
#include "runtime/cpu/host.h"
#include "support/bytes.h"
#include "support/error.h"
#include "tools/common/console.h"
#include "tools/compiling/model/model_kind.h"

namespace lmc {
namespace {

constexpr const char* kSeed = "random.seed";

const lmc_tensor_info& own_tensor(const lmc_plan& plan, const char* name) {
  const lmc_tensor_info* info = lmc_plan_find_tensor(&plan, name);
  if (info == nullptr) throw Error("the model lacks '{}', which this command needs", name);
  return *info;
}

bool plan_has_entry(const lmc_plan& plan, std::string_view name) {
  for (size_t i = 0; i < lmc_plan_entry_count(&plan); ++i) {
    if (lmc_plan_entry_name(&plan, i) == name) return true;
  }
  return false;
}

void check_entries(const lmc_plan& plan, const Entries& entries, const Model& model) {
  for (const std::string& entry : entries) {
    if (plan_has_entry(plan, entry)) continue;
    const bool is_int8 = parse_precision(lmc_plan_precision(&plan)) == Precision::kInt8;
    throw Error("{} has no entry point '{}', which this command runs{}", model.path, entry,
                is_int8 ? "\n  int8 is for inference, and leaves out what changes parameters" : "");
  }
}

models::Roles roles_in(const lmc_plan& plan) {
  std::map<std::string, std::string> declarations;
  for (size_t i = 0; const lmc_tensor_info* info = lmc_plan_tensor(&plan, i); ++i) {
    const std::string key = models::Roles::property_of(info->name);
    if (const char* role = lmc_plan_property(&plan, key.c_str())) declarations[key] = role;
  }
  return models::Roles(declarations);
}

/// The least that any rank has, since plans for different budgets may differ in their collectives.
std::optional<int64_t> common_budget(std::optional<int64_t> own, World& world) {
  constexpr int64_t kNone = std::numeric_limits<int64_t>::max();
  const int64_t least = world.least(own.value_or(kNone), "the start");
  return least == kNone ? std::nullopt : std::optional(least);
}

/// On this rank's GPU, or on its share of the processors unless `threads` says how many.
InstanceHandle create_instance_of_rank(const lmc_plan& plan, int threads, World& world) {
  if (world.is_alone()) return create_instance(plan, threads);
  if (lmc_plan_device(&plan) == std::string_view("cpu")) {
    const int share = std::max(runtime::available_threads() / world.sharers(), 1);
    return create_instance(plan, threads > 0 ? threads : share, /*gpu=*/0, &world);
  }
  // A scheduler may show each rank its own GPU alone.
  lmc_gpu_info second{};
  const std::unique_ptr<lmc_status, DestroyHandle> sees_one(lmc_gpu_query(1, &second));
  return create_instance(plan, threads, sees_one ? 0 : world.local_rank(), &world);
}

}  // namespace

Entries training_entries(const Model& model, Entries others) {
  others.insert(others.begin(), "train_step");
  for (const char* name : {"apply_gradients", "swap_averages"}) {
    const bool is_there =
        model.plan ? plan_has_entry(*model.plan, name)
                   : std::ranges::count(model.module->functions, name, &Function::name) > 0;
    if (is_there) others.emplace_back(name);
  }
  return others;
}

Session::Session(Model&& model, const RunFlags& flags, const Entries& entries, Caller& caller,
                 int64_t seed)
    : caller_(caller) {
  const bool has_weights = model.has_weights();
  if (!model.plan) {
    compile(model, flags, entries);
  } else if (world().is_alone() && !flags.shard) {
    plan_ = std::move(model.plan);
  } else {
    throw Error("each rank compiles a plan of its own: give the model file or folder, not {}",
                model.path);
  }
  check_entries(*plan_, entries, model);
  roles_ = roles_in(*plan_);
  instance_ = create_instance_of_rank(*plan_, flags.threads, world());
  if (!model.weights.empty()) check(lmc_load_weights(instance(), model.weights.c_str()));
  if (!has_weights) {
    check(lmc_initialize(instance(), static_cast<uint64_t>(seed)));
  } else if (lmc_plan_find_tensor(plan_.get(), kSeed) != nullptr) {
    write_scalar(kSeed, seed);
  }
  require_same_weights();
  print_note(
      strf("running on {} ({}) in {}, with an arena of {}{}", lmc_plan_device(plan_.get()),
           lmc_instance_device_name(instance()), lmc_plan_precision(plan_.get()),
           byte_count(lmc_plan_arena_bytes(plan_.get())),
           world().is_alone() ? "" : strf(", as the first of {} ranks", world().self().ranks)));
}

void Session::compile(Model& model, const RunFlags& flags, const Entries& entries) {
  Module& module = *model.module;
  keep_entry_points(module, entries);
  CompileOptions options = choose_options(flags, module);
  if (!world().is_alone()) {
    world().require_same(print(module), "model");
    world().require_same(model.vocabulary ? model.vocabulary->to_text() : "", "vocabulary");
    world().require_same(options.target.is_cuda() ? "cuda" : "cpu", "device");
    world().require_same(to_string(options.precision), "precision");
    world().require_same(to_string(options.scan), "--scan");
    if (!flags.memory_budget && !options.target.is_cuda() && options.memory_budget) {
      *options.memory_budget /= world().local_ranks();
    }
    options.memory_budget = common_budget(options.memory_budget, world());
    ModelKind::of(model).prepare_for_ranks(module);
    divided_ = DividedTensors(module, world());
    options.shard = flags.shard.value_or(world().self());
  }
  plan_ = load_plan(compile_model(std::move(module), options).plan, model.path);
}

void Session::require_same_weights() const {
  if (world().is_alone()) return;
  std::string content;
  for (size_t i = 0; i < lmc_plan_tensor_count(plan_.get()); ++i) {
    const lmc_tensor_info& info = *lmc_plan_tensor(plan_.get(), i);
    if (info.role != LMC_PARAMETER) continue;
    content.resize(info.bytes);
    read(info.name, content.data());
    world().require_same(content, "weights");
  }
}

bool Session::is_interrupted() const { return world().any(caller_.asks_to_stop(), "a step"); }

void Session::throw_if_interrupted() const {
  if (is_interrupted()) throw Interrupted();
}

const lmc_tensor_info& Session::tensor(const char* name) const {
  return divided_.whole(own_tensor(*plan_, name));
}

bool Session::has_entry(std::string_view name) const { return plan_has_entry(*plan_, name); }

void Session::write(const runtime::StoredTensor& tensor) {
  lmc_view view{.data = tensor.data.data(),
                .memory = LMC_HOST,
                .dtype = tensor.dtype,
                .rank = static_cast<int32_t>(tensor.shape.size())};
  int64_t stride = runtime::size_of(tensor.dtype);
  for (int axis = view.rank; axis-- > 0;) {
    view.shape[axis] = tensor.shape[axis];
    view.byte_strides[axis] = stride;
    stride *= tensor.shape[axis];
  }
  write_view(tensor.name.c_str(), view);
}

void Session::write_view(const char* name, const lmc_view& view) {
  const lmc_view own = divided_.own_rows(name, view);
  check(lmc_write(instance(), name, &own));
}

void Session::write(const char* name, const std::vector<double>& values) {
  write_dense(name, LMC_F64, bytes_of(values));
}

void Session::write(const char* name, const std::vector<int32_t>& values) {
  write_dense(name, LMC_I32, bytes_of(values));
}

void Session::write_dense(const char* name, lmc_dtype dtype, std::string_view bytes) {
  const lmc_tensor_info& info = tensor(name);
  const int64_t count = std::ssize(bytes) / runtime::size_of(dtype);
  if (count * runtime::size_of(info.dtype) != info.bytes) {
    throw Error("the model's '{}' does not have the {} elements that this task gives it", name,
                count);
  }
  write({name, dtype, {info.shape, info.shape + info.rank}, bytes});
}

void Session::write_tokens(const lmc_tensor_info& tokens, const int32_t* ids) {
  constexpr int64_t kIdBytes = sizeof *ids;
  const lmc_view view{.data = ids,
                      .memory = LMC_HOST,
                      .dtype = LMC_I32,
                      .rank = 2,
                      .shape = {tokens.shape[0], tokens.shape[1]},
                      .byte_strides = {tokens.shape[1] * kIdBytes, kIdBytes}};
  write_view(tokens.name, view);
}

void Session::write_scalar(const char* name, double value) {
  const lmc_view view{.data = &value, .memory = LMC_HOST, .dtype = LMC_F64};
  check(lmc_write(instance(), name, &view));
}

void Session::write_scalar(const char* name, int64_t value) {
  const lmc_view view{.data = &value, .memory = LMC_HOST, .dtype = LMC_I64};
  check(lmc_write(instance(), name, &view));
}

void Session::run(const char* entry) { check(lmc_run(instance(), entry)); }

void Session::reset_state(const std::string& prefix) {
  // A model need carry nothing from call to call.
  for (size_t i = 0; const lmc_tensor_info* info = lmc_plan_tensor(&plan(), i); ++i) {
    if (info->role == LMC_STATE && std::string_view(info->name).starts_with(prefix))
      return check(lmc_reset_state(instance(), prefix.c_str()));
  }
}

void Session::reset_state_in(const std::function<bool(models::Role)>& is_meant) {
  for (const runtime::Tensor& tensor : plan_->tensors) {
    if (tensor.role == LMC_STATE && is_meant(roles_.of(tensor.name))) instance_->reset(tensor);
  }
}

double Session::read_scalar(const char* name) {
  double value = 0;
  check(lmc_read_f64(instance(), name, &value, 1));
  return value;
}

std::vector<double> Session::read(const char* name) {
  const lmc_tensor_info& info = tensor(name);
  std::vector<double> values(
      std::accumulate(info.shape, info.shape + info.rank, size_t{1}, std::multiplies<>()));
  std::string content(info.bytes, '\0');
  read(name, content.data());
  runtime::convert(content.data(), info.dtype, values.data(), LMC_F64, std::ssize(values));
  return values;
}

void Session::read(const char* name, char* target) const {
  divided_.read(instance(), own_tensor(*plan_, name), target);
}

Placement Session::placement() const {
  return {lmc_plan_device(plan_.get()), lmc_instance_device_name(instance()),
          lmc_plan_precision(plan_.get())};
}

void Placement::add_to(JsonObject& result) const {
  result.add("device", device).add("device_name", device_name).add("precision", precision);
}

}  // namespace lmc
