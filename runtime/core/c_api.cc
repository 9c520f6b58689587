// The C API: checks arguments and turns exceptions into statuses.

#include "runtime/core/c_api.h"

#include <algorithm>
#include <array>
#include <new>

#include "runtime/core/dtype.h"
#include "runtime/core/error_context.h"
#include "support/error.h"
#include "support/files.h"

using lmc::Error;
using lmc::runtime::checked;
using lmc::runtime::cleared;
using lmc::runtime::Entry;
using lmc::runtime::given;
using lmc::runtime::guarded;
using lmc::runtime::in_context;
using lmc::runtime::Tensor;

struct lmc_status {
  std::string message;
};

lmc_plan::lmc_plan(Plan plan) : Plan(std::move(plan)) {
  for (const Tensor& tensor : tensors) {
    infos.push_back({.name = tensor.name.c_str(),
                     .role = tensor.role,
                     .dtype = tensor.dtype,
                     .rank = static_cast<int32_t>(tensor.shape.size()),
                     .bytes = tensor.range.bytes});
    std::ranges::copy(tensor.shape, infos.back().shape);
  }
}

namespace lmc::runtime {

lmc_status* out_of_memory() {
  static lmc_status status{"out of memory"};
  return &status;
}

lmc_status* failure(const char* message) noexcept {
  try {
    return new lmc_status{message};
  } catch (const std::bad_alloc&) {
    return out_of_memory();
  }
}

lmc_options checked(const lmc_options* options) {
  if (options == nullptr) return {};
  if (options->size < sizeof *options) throw Error("options.size must be sizeof(lmc_options)");
  const std::string_view bytes(reinterpret_cast<const char*>(options), options->size);
  if (bytes.find_first_not_of('\0', sizeof *options) != std::string_view::npos)
    throw Error("options has a field that lmc {} does not know: use a later library",
                lmc_version());
  if (options->threads < 0) throw Error("options.threads is {}", options->threads);
  return *options;
}

}  // namespace lmc::runtime

namespace {

const Tensor& tensor_of(const lmc_instance* instance, const char* name) {
  return given(instance, "instance")->plan().tensor(given(name, "tensor"));
}

const Entry& entry_of(const lmc_instance* instance, const char* name) {
  return given(instance, "instance")->plan().entry(given(name, "entry"));
}

void read(lmc_instance* instance, const Tensor& tensor, void* data, lmc_dtype dtype, size_t room,
          size_t needed, std::string_view unit) {
  if (room != needed) {
    throw Error("cannot read {}: {} has {} {}, and the call has room for {}", tensor.name,
                lmc::runtime::type_text(tensor.dtype, tensor.shape), needed, unit, room);
  }
  instance->read(tensor, needed > 0 ? given(data, "data") : data, dtype);
}

const char* part(const lmc_plan* plan, std::string_view lmc_plan::*member, size_t* size) {
  const std::string_view bytes = plan != nullptr ? plan->*member : std::string_view();
  if (size != nullptr) *size = bytes.size();
  return bytes.empty() ? nullptr : bytes.data();
}

const lmc_tensor_info* port(const lmc_plan* plan, const char* entry_name,
                            std::vector<uint32_t> Entry::*list, size_t index) {
  if (plan == nullptr || entry_name == nullptr) return nullptr;
  const auto entry = std::ranges::find(plan->entries, entry_name, &Entry::name);
  if (entry == plan->entries.end() || index >= ((*entry).*list).size()) return nullptr;
  return &plan->infos[((*entry).*list)[index]];
}

}  // namespace

const char* lmc_version(void) { return LMC_VERSION; }

const char* lmc_status_message(const lmc_status* status) {
  return status != nullptr ? status->message.c_str() : "";
}

void lmc_status_destroy(lmc_status* status) {
  if (status != lmc::runtime::out_of_memory()) delete status;
}

lmc_status* lmc_gpu_query(int32_t gpu, lmc_gpu_info* info) {
  return guarded([&] {
    lmc_gpu_info& result = *given(info, "info");
    result = lmc::runtime::query_gpu(gpu);
  });
}

lmc_status* lmc_gpu_largest_cluster(int32_t gpu, int32_t* blocks) {
  return guarded([&] {
    int32_t& result = *given(blocks, "blocks");
    result = lmc::runtime::largest_cluster(gpu);
  });
}

lmc_status* lmc_plan_load(const char* path, lmc_plan** plan) {
  return guarded([&] {
    lmc_plan*& result = cleared(plan, "plan");
    std::string file = lmc::read_file(given(path, "path"));
    result = new lmc_plan(lmc::runtime::read_plan(std::move(file), path));
  });
}

lmc_status* lmc_plan_load_memory(const void* bytes, size_t size, const char* name,
                                 lmc_plan** plan) {
  return guarded([&] {
    lmc_plan*& result = cleared(plan, "plan");
    std::string file(static_cast<const char*>(given(bytes, "bytes")), size);
    result = new lmc_plan(lmc::runtime::read_plan(std::move(file), given(name, "name")));
  });
}

void lmc_plan_destroy(lmc_plan* plan) { delete plan; }

const char* lmc_plan_device(const lmc_plan* plan) {
  constexpr std::array kNames{"cpu", "cuda"};
  return plan != nullptr ? kNames[static_cast<size_t>(plan->device)] : nullptr;
}

const char* lmc_plan_precision(const lmc_plan* plan) {
  constexpr std::array kNames{"f64", "f32", "tf32", "bf16", "int8", "f16"};
  return plan != nullptr ? kNames[static_cast<size_t>(plan->precision)] : nullptr;
}

int64_t lmc_plan_arena_bytes(const lmc_plan* plan) {
  return plan != nullptr ? plan->arena_bytes : 0;
}

const char* lmc_plan_property(const lmc_plan* plan, const char* key) {
  if (plan == nullptr || key == nullptr) return nullptr;
  const auto found = plan->properties.find(key);
  return found != plan->properties.end() ? found->second.c_str() : nullptr;
}

int64_t lmc_plan_dimension(const lmc_plan* plan, const char* name) {
  if (plan == nullptr || name == nullptr) return -1;
  const auto found = plan->dimensions.find(name);
  return found != plan->dimensions.end() ? found->second : -1;
}

size_t lmc_plan_entry_count(const lmc_plan* plan) {
  return plan != nullptr ? plan->entries.size() : 0;
}

const char* lmc_plan_entry_name(const lmc_plan* plan, size_t index) {
  return index < lmc_plan_entry_count(plan) ? plan->entries[index].name.c_str() : nullptr;
}

const lmc_tensor_info* lmc_plan_entry_input(const lmc_plan* plan, const char* entry, size_t index) {
  return port(plan, entry, &Entry::inputs, index);
}

const lmc_tensor_info* lmc_plan_entry_output(const lmc_plan* plan, const char* entry,
                                             size_t index) {
  return port(plan, entry, &Entry::outputs, index);
}

size_t lmc_plan_tensor_count(const lmc_plan* plan) {
  return plan != nullptr ? plan->infos.size() : 0;
}

const lmc_tensor_info* lmc_plan_tensor(const lmc_plan* plan, size_t index) {
  return index < lmc_plan_tensor_count(plan) ? &plan->infos[index] : nullptr;
}

const lmc_tensor_info* lmc_plan_find_tensor(const lmc_plan* plan, const char* name) {
  const Tensor* tensor = plan != nullptr && name != nullptr ? plan->find_tensor(name) : nullptr;
  return tensor != nullptr ? &plan->infos[tensor - plan->tensors.data()] : nullptr;
}

const void* lmc_plan_model(const lmc_plan* plan, size_t* size) {
  return part(plan, &lmc_plan::model, size);
}

const void* lmc_plan_weights(const lmc_plan* plan, size_t* size) {
  return part(plan, &lmc_plan::weights, size);
}

const char* lmc_plan_vocabulary(const lmc_plan* plan, size_t* size) {
  return part(plan, &lmc_plan::vocabulary, size);
}

lmc_instance* lmc::runtime::new_instance(const lmc_plan& plan, const lmc_options* options,
                                         World* ranks) {
  return in_context([&] { return new lmc_instance(plan, checked(options), ranks); },
                    "cannot run {}", plan.name);
}

lmc_status* lmc_instance_create(const lmc_plan* plan, const lmc_options* options,
                                lmc_instance** instance) {
  return guarded([&] {
    lmc_instance*& result = cleared(instance, "instance");
    result = new_instance(*given(plan, "plan"), options, /*ranks=*/nullptr);
  });
}

lmc_status* lmc_instance_create_sharing(lmc_instance* source, const lmc_options* options,
                                        lmc_instance** instance) {
  return guarded([&] {
    lmc_instance*& result = cleared(instance, "instance");
    in_context([&] { result = new lmc_instance(*source, checked(options)); }, "cannot run {}",
               given(source, "source")->plan().name);
  });
}

void lmc_instance_destroy(lmc_instance* instance) { delete instance; }

const char* lmc_instance_device_name(const lmc_instance* instance) {
  return instance != nullptr ? instance->device_name().c_str() : nullptr;
}

lmc_status* lmc_set_stream(lmc_instance* instance, void* stream) {
  return guarded([&] { given(instance, "instance")->set_stream(stream); });
}

lmc_status* lmc_initialize(lmc_instance* instance, uint64_t seed) {
  return guarded([&] { given(instance, "instance")->initialize(seed); });
}

lmc_status* lmc_reset_state(lmc_instance* instance, const char* prefix) {
  return guarded([&] { given(instance, "instance")->reset_state(given(prefix, "prefix")); });
}

lmc_status* lmc_load_weights(lmc_instance* instance, const char* path) {
  return guarded([&] {
    given(instance, "instance");
    const std::string file = lmc::read_file(given(path, "path"));
    instance->load_weights(file, path);
  });
}

lmc_status* lmc_load_weights_memory(lmc_instance* instance, const void* bytes, size_t size,
                                    const char* name) {
  return guarded([&] {
    given(instance, "instance")
        ->load_weights({static_cast<const char*>(given(bytes, "bytes")), size},
                       given(name, "name"));
  });
}

lmc_status* lmc_save_weights(lmc_instance* instance, const char* path) {
  return guarded([&] {
    given(path, "path");
    lmc::write_file(path, given(instance, "instance")->save_weights());
  });
}

lmc_status* lmc_write(lmc_instance* instance, const char* tensor, const lmc_view* source) {
  return guarded([&] {
    const Tensor& target = tensor_of(instance, tensor);
    in_context([&] { instance->write(target, *given(source, "source")); }, "cannot write {}",
               tensor);
  });
}

lmc_status* lmc_bind(lmc_instance* instance, const char* tensor, const lmc_view* view) {
  return guarded([&] {
    const Tensor& target = tensor_of(instance, tensor);
    in_context([&] { instance->bind(target, view); }, "cannot bind {}", tensor);
  });
}

lmc_status* lmc_run(lmc_instance* instance, const char* entry) {
  return guarded([&] {
    const Entry& chosen = entry_of(instance, entry);
    in_context([&] { instance->run(chosen); }, "cannot run {}", instance->plan().name);
  });
}

lmc_status* lmc_read(lmc_instance* instance, const char* tensor, void* data, size_t size) {
  return guarded([&] {
    const Tensor& source = tensor_of(instance, tensor);
    read(instance, source, data, source.dtype, size, source.range.bytes, "bytes");
  });
}

lmc_status* lmc_read_f64(lmc_instance* instance, const char* tensor, double* data, size_t count) {
  return guarded([&] {
    const Tensor& source = tensor_of(instance, tensor);
    read(instance, source, data, LMC_F64, count, source.count, "elements");
  });
}

lmc_status* lmc_wait(lmc_instance* instance) {
  return guarded([&] { given(instance, "instance")->wait(); });
}

lmc_status* lmc_profile(lmc_instance* instance, const char* entry, int32_t repeats,
                        lmc_profile_callback report, void* context) {
  return guarded([&] {
    const Entry& chosen = entry_of(instance, entry);
    given(report, "report");
    if (repeats < 1) throw Error("cannot profile {} calls of @{}", repeats, entry);
    const std::vector<double> times = instance->profile(chosen, repeats);
    for (size_t i = 0; i < times.size(); ++i) {
      report(context, chosen.commands[i].label.c_str(), times[i]);
    }
  });
}
