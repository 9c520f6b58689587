// lmc/runtime.h for C++17: owners for its handles, and exceptions for its statuses. That header
// documents the calls. `get()` gives the handle for any that has no method here.
#ifndef LMC_RUNTIME_HPP_
#define LMC_RUNTIME_HPP_

#include <algorithm>
#include <cstdint>
#include <initializer_list>
#include <memory>
#include <stdexcept>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

#include "lmc/runtime.h"

namespace lmc::rt {

class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// Destroys the status and throws its message, unless it is null.
inline void check(lmc_status* status) {
  const std::unique_ptr<lmc_status, void (*)(lmc_status*)> owner(status, lmc_status_destroy);
  if (status != nullptr) throw Error(lmc_status_message(status));
}

template <class T>
constexpr lmc_dtype dtype_of() {
  if constexpr (std::is_same_v<T, bool>) {
    return LMC_BOOL;
  } else if constexpr (std::is_floating_point_v<T>) {
    static_assert(sizeof(T) <= 8, "lmc has no such type");
    return sizeof(T) == 4 ? LMC_F32 : LMC_F64;
  } else {
    static_assert(std::is_signed_v<T> && sizeof(T) >= 4, "lmc has no such type");
    return sizeof(T) == 4 ? LMC_I32 : LMC_I64;
  }
}

/// Dense, row-major memory. For any other, change the result's strides.
template <class T>
lmc_view view(const T* data, std::initializer_list<int64_t> shape, lmc_memory memory = LMC_HOST) {
  if (shape.size() > LMC_MAX_RANK) throw Error("a view has too many axes");
  lmc_view result{};
  result.data = data;
  result.memory = memory;
  result.dtype = dtype_of<T>();
  result.rank = static_cast<int32_t>(shape.size());
  std::copy(shape.begin(), shape.end(), result.shape);
  int64_t stride = sizeof(T);
  for (int32_t axis = result.rank; axis-- > 0; stride *= result.shape[axis]) {
    result.byte_strides[axis] = stride;
  }
  return result;
}

template <class T, void (*kDestroy)(T*)>
class Handle {
 public:
  T* get() const { return handle_.get(); }

 protected:
  /// Calls `make(arguments..., &handle)`.
  template <class... Parameters, class... Arguments>
  explicit Handle(lmc_status* (*make)(Parameters...), Arguments... arguments) {
    T* made = nullptr;
    check(make(arguments..., &made));
    handle_.reset(made);
  }

 private:
  struct Destroy {
    void operator()(T* handle) const { kDestroy(handle); }
  };
  std::unique_ptr<T, Destroy> handle_;
};

class Plan : public Handle<lmc_plan, lmc_plan_destroy> {
 public:
  explicit Plan(const std::string& path) : Handle(lmc_plan_load, path.c_str()) {}
  Plan(std::string_view bytes, const std::string& name)
      : Handle(lmc_plan_load_memory, bytes.data(), bytes.size(), name.c_str()) {}

  const lmc_tensor_info& tensor(const char* name) const {
    if (const lmc_tensor_info* info = lmc_plan_find_tensor(get(), name)) return *info;
    throw Error(std::string("the plan has no tensor '") + name + "'");
  }
};

struct Options : lmc_options {
  explicit Options(int32_t threads = 0, int32_t gpu = 0)
      : lmc_options{sizeof(lmc_options), threads, gpu} {}
};

/// The plan must outlive it.
class Instance : public Handle<lmc_instance, lmc_instance_destroy> {
 public:
  explicit Instance(const Plan& plan, const Options& options = Options())
      : Handle(lmc_instance_create, plan.get(), &options) {}
  explicit Instance(Plan&& plan, const Options& options = Options()) = delete;

  /// Another instance on the same weights.
  Instance share(const Options& options = Options()) {
    return Instance(lmc_instance_create_sharing, get(), &options);
  }

  void set_stream(void* stream) { check(lmc_set_stream(get(), stream)); }
  void initialize(uint64_t seed) { check(lmc_initialize(get(), seed)); }
  void reset_state(const char* prefix = "") { check(lmc_reset_state(get(), prefix)); }
  void load_weights(const std::string& path) { check(lmc_load_weights(get(), path.c_str())); }
  void save_weights(const std::string& path) { check(lmc_save_weights(get(), path.c_str())); }

  void write(const char* tensor, const lmc_view& source) {
    check(lmc_write(get(), tensor, &source));
  }
  void bind(const char* tensor, const lmc_view& memory) { check(lmc_bind(get(), tensor, &memory)); }
  void bind_dlpack(const char* tensor, const void* managed_tensor) {
    check(lmc_bind_dlpack(get(), tensor, managed_tensor));
  }
  void unbind(const char* tensor) { check(lmc_bind(get(), tensor, nullptr)); }
  void run(const char* entry) { check(lmc_run(get(), entry)); }
  void wait() { check(lmc_wait(get())); }

  /// `elements` must have the tensor's size.
  void read(const char* tensor, std::vector<double>& elements) {
    check(lmc_read_f64(get(), tensor, elements.data(), elements.size()));
  }
  double read_scalar(const char* tensor) {
    double value = 0;
    check(lmc_read_f64(get(), tensor, &value, 1));
    return value;
  }

 private:
  using Handle::Handle;
};

class State : public Handle<lmc_state, lmc_state_destroy> {
 public:
  State(Instance& instance, const char* prefix)
      : Handle(lmc_state_create, instance.get(), prefix) {}
  static State read_file(const std::string& path) {
    return State(lmc_state_read_file, path.c_str());
  }

  State fork() const { return State(lmc_state_fork, get()); }
  void save(Instance& instance) { check(lmc_state_save(get(), instance.get())); }
  void restore(Instance& instance) const { check(lmc_state_restore(get(), instance.get())); }
  void write_file(const std::string& path) const {
    check(lmc_state_write_file(get(), path.c_str()));
  }

 private:
  using Handle::Handle;
};

class Tokenizer : public Handle<lmc_tokenizer, lmc_tokenizer_destroy> {
 public:
  explicit Tokenizer(const Plan& plan) : Handle(lmc_tokenizer_create, plan.get()) {}

  int32_t size() const { return lmc_tokenizer_size(get()); }
  const char* token(int32_t id) const { return lmc_tokenizer_token(get(), id); }
  int32_t id(const char* token) const { return lmc_tokenizer_id(get(), token); }

  std::vector<int32_t> encode(std::string_view text) const {
    size_t count = 0;
    check(lmc_encode(get(), text.data(), text.size(), nullptr, 0, &count));
    std::vector<int32_t> ids(count);
    check(lmc_encode(get(), text.data(), text.size(), ids.data(), ids.size(), &count));
    return ids;
  }

  std::string decode(const std::vector<int32_t>& ids) const {
    size_t bytes = 0;
    check(lmc_decode(get(), ids.data(), ids.size(), nullptr, 0, &bytes));
    std::string text(bytes, '\0');
    check(lmc_decode(get(), ids.data(), ids.size(), text.data(), text.size(), &bytes));
    text.pop_back();
    return text;
  }
};

}  // namespace lmc::rt

#endif  // LMC_RUNTIME_HPP_
