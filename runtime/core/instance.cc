#include "runtime/core/instance.h"

#include <algorithm>
#include <cmath>
#include <cstdlib>

#include "runtime/core/caller_view.h"
#include "runtime/core/dtype.h"
#include "runtime/core/random.h"
#include "runtime/core/safetensors.h"
#include "runtime/core/trace_range.h"
#include "runtime/core/weights.h"
#include "support/error.h"

namespace lmc::runtime {
namespace {

bool poison_requested() {
  const char* value = std::getenv("LMC_POISON_SCRATCH");
  return value != nullptr && std::string_view(value) == "1";
}

/// A tensor's numbers depend on its name, not on which other tensors the plan has.
uint64_t random_key(uint64_t seed, std::string_view name) {
  uint64_t key = random_bits(seed, 0);
  for (const unsigned char letter : name) key = random_bits(key, letter);
  return key;
}

/// Room for the tensor's bytes. The buffer only grows, so that steady running allocates nothing.
void* room_for(const Tensor& tensor, std::vector<char>& buffer) {
  if (std::ssize(buffer) < tensor.range.bytes) buffer.resize(tensor.range.bytes);
  return buffer.data();
}

}  // namespace

Instance::Instance(const Plan& plan, const lmc_options& options, World* ranks)
    : plan_(plan),
      gpu_(options.gpu),
      weights_users_(std::make_shared<std::monostate>()),
      device_(make_device(plan, options, ranks != nullptr ? *ranks : alone_)),
      views_(plan, *device_),
      shape_checks_(plan, *device_),
      poisons_scratch_(poison_requested()) {
  for (const Tensor& tensor : plan.tensors) fill_later(tensor);
  if (!plan.weights.empty()) load_weights(plan.weights, plan.name);
}

Instance::Instance(Instance& source, const lmc_options& options)
    : plan_(source.plan_),
      gpu_(source.gpu_),
      weights_users_(source.weights_users_),
      device_(make_device(plan_, {.threads = options.threads, .gpu = gpu_}, alone_)),
      views_(plan_, *device_),
      shape_checks_(plan_, *device_),
      poisons_scratch_(source.poisons_scratch_),
      seed_(source.seed_),
      needs_refresh_(false) {
  source.prepare_to_run();
  source.device_->wait();
  device_->share_weights(*source.device_);
  for (const Tensor& tensor : plan_.tensors) {
    if (tensor.role != LMC_PARAMETER) fill_later(tensor);
  }
}

void Instance::initialize(uint64_t seed) {
  require_own_weights();
  seed_ = seed;
  for (const Tensor& tensor : plan_.tensors) {
    if (tensor.role == LMC_PARAMETER || tensor.role == LMC_STATE) fill(tensor);
  }
}

void Instance::require_state(std::string_view prefix) const {
  const auto is_wanted = [&](const Tensor& tensor) {
    return tensor.role == LMC_STATE && tensor.name.starts_with(prefix);
  };
  if (std::ranges::any_of(plan_.tensors, is_wanted)) return;
  std::vector<std::string_view> names;
  for (const Tensor& tensor : plan_.tensors) {
    if (tensor.role == LMC_STATE) names.push_back(tensor.name);
  }
  throw Error("{} has no state whose name starts with '{}': it has {}", plan_.name, prefix,
              names.empty() ? "none" : join(names, ", "));
}

void Instance::reset_state(std::string_view prefix) {
  if (!prefix.empty()) require_state(prefix);
  for (const Tensor& tensor : plan_.tensors) {
    if (tensor.role == LMC_STATE && tensor.name.starts_with(prefix)) fill_later(tensor);
  }
}

void Instance::load_weights(std::string_view safetensors, std::string_view origin) {
  require_own_weights();
  TensorStorage widened;
  for (const StoredTensor& tensor : read_weights(plan_, safetensors, origin, widened)) {
    store(plan_.tensor(tensor.name), tensor.data.data(), tensor.dtype);
  }
}

std::string Instance::save_weights() {
  std::vector<std::string> contents;
  contents.reserve(plan_.tensors.size());
  std::vector<StoredTensor> stored;
  for (const Tensor& tensor : plan_.tensors) {
    if (tensor.role != LMC_PARAMETER) continue;
    std::string& content = contents.emplace_back(tensor.range.bytes, '\0');
    read(tensor, content.data(), tensor.dtype);
    stored.push_back({tensor.name, tensor.dtype, tensor.shape, content});
  }
  return write_safetensors(stored);
}

void Instance::write(const Tensor& tensor, const lmc_view& source) {
  require_unbound(tensor);
  if (tensor.role == LMC_PARAMETER) require_own_weights();
  check_view(source, tensor);
  if (tensor.count == 0) return;
  if (source.memory == LMC_DEVICE) {
    const Range span = span_of(source);
    std::vector<char> copy(span.bytes);
    device_->fetch(static_cast<const char*>(source.data) + span.offset, span.bytes, copy.data());
    lmc_view on_host = source;
    on_host.memory = LMC_HOST;
    on_host.data = copy.data() - span.offset;
    write(tensor, on_host);
  } else if (source.dtype == tensor.dtype && is_dense(source)) {
    store(tensor, source.data, tensor.dtype);
  } else {
    gather(source, room_for(tensor, staging_), tensor.dtype);
    store(tensor, staging_.data(), tensor.dtype);
  }
}

void Instance::read(const Tensor& tensor, void* target, lmc_dtype dtype) {
  require_unbound(tensor);
  if (std::ranges::count(unfilled_, &tensor) > 0) fill(tensor);
  wait();
  if (tensor.count == 0) return;
  if (dtype == tensor.dtype) return device_->read(tensor.range, target);
  device_->read(tensor.range, room_for(tensor, staging_));
  convert(staging_.data(), tensor.dtype, target, dtype, tensor.count);
}

void Instance::bind(const Tensor& tensor, const lmc_view* view) {
  if (view == nullptr) {
    if (views_.unbind(tensor)) fill_later(tensor);
    return;
  }
  views_.bind(tensor, *view);
  std::erase(unfilled_, &tensor);
}

void Instance::run(const Entry& entry) {
  if (entry.writes_parameters) require_own_weights();
  prepare_to_run();
  shape_checks_.check(entry, views_);
  const TraceRange range(entry.name);
  views_.call(entry, [this](const Entry& commands) { device_->run(commands); });
}

std::vector<double> Instance::profile(const Entry& entry, int repeats) {
  if (entry.writes_parameters) require_own_weights();
  std::vector<double> means(entry.commands.size());
  for (int repeat = 0; repeat < repeats; ++repeat) {
    prepare_to_run();
    shape_checks_.check(entry, views_);
    const TraceRange range(entry.name);
    std::vector<double> times;
    views_.call(entry, [&](const Entry& commands) { times = device_->time_commands(commands); });
    for (size_t i = 0; i < means.size(); ++i) means[i] += times[i] / repeats;
  }
  wait();
  return means;
}

void Instance::wait() {
  if (plan_.faults.empty()) return device_->wait();
  const Range range{plan_.fault_offset, sizeof(Fault)};
  Fault fault{};
  device_->read(range, &fault);
  if (fault.number == 0) return;
  device_->set_bytes(range, 0);
  throw Error("{}", fault_message(plan_, fault));
}

void Instance::require_unbound(const Tensor& tensor) const {
  if (!views_.is_bound(tensor)) return;
  throw Error("{} is bound to a view: use that memory, or end the binding first", tensor.name);
}

void Instance::require_own_weights() const {
  if (const auto users = weights_users_.use_count(); users > 1) {
    throw Error("{} instances share these weights, so none may change them", users);
  }
}

void Instance::store(const Tensor& tensor, const void* dense, lmc_dtype dtype) {
  if (tensor.count > 0 && dtype == tensor.dtype) {
    device_->write(tensor.range, dense);
  } else if (tensor.count > 0) {
    std::vector<char> converted(tensor.range.bytes);
    convert(dense, dtype, converted.data(), tensor.dtype, tensor.count);
    device_->write(tensor.range, converted.data());
  }
  note_change(tensor);
}

void Instance::note_change(const Tensor& tensor) {
  std::erase(unfilled_, &tensor);
  needs_refresh_ |= tensor.role == LMC_PARAMETER;
}

void Instance::fill_later(const Tensor& tensor) {
  if (std::ranges::count(unfilled_, &tensor) == 0) unfilled_.push_back(&tensor);
}

void Instance::fill(const Tensor& tensor) {
  const bool is_zero = tensor.fill == Fill::kConstant && tensor.a == 0 && !std::signbit(tensor.a);
  const auto repeat = [&](const void* value, lmc_dtype dtype) {
    convert(value, dtype, /*source_stride=*/0, room_for(tensor, staging_), tensor.dtype,
            tensor.count);
    store(tensor, staging_.data(), tensor.dtype);
  };
  if (is_zero || tensor.count == 0) {
    device_->set_bytes(tensor.range, 0);
    note_change(tensor);
  } else if (tensor.fill == Fill::kSeed) {
    repeat(&seed_, LMC_I64);
  } else if (tensor.fill == Fill::kConstant) {
    repeat(&tensor.a, LMC_F64);
  } else {
    store(tensor, first_values(tensor).data(), LMC_F64);
  }
}

std::vector<double> Instance::first_values(const Tensor& tensor) {
  std::vector<double> values(tensor.count);
  device_->draw(tensor.fill, random_key(seed_, tensor.name), values);
  const double scale = tensor.fill == Fill::kUniform ? tensor.b - tensor.a : tensor.b;
  for (double& value : values) value = tensor.a + scale * value;
  return values;
}

void Instance::prepare_to_run() {
  while (!unfilled_.empty()) fill(*unfilled_.back());
  if (needs_refresh_) {
    poison_scratch();
    device_->run(plan_.refresh);
    needs_refresh_ = false;
  }
  poison_scratch();
}

/// All ones is a NaN in every float type, so a read of what no command wrote shows in the results.
void Instance::poison_scratch() {
  if (poisons_scratch_) device_->set_bytes(plan_.scratch, 0xff);
}

}  // namespace lmc::runtime
