// Plans, instances, saved state and tokenizers, over the C API.
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/shared_ptr.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/unique_ptr.h>
#include <nanobind/stl/vector.h>

#include <algorithm>
#include <array>
#include <map>
#include <mutex>

#include "lmc/runtime.hpp"
#include "support/error.h"
#include "tools/python/bindings/array.h"

namespace lmc::python {
namespace {

using namespace nb::literals;
using Path = std::filesystem::path;

// In the order of lmc_dtype and lmc_role.
constexpr std::array kDtypes{"bool", "i32", "i64", "bf16", "f32", "f64", "f16"};
constexpr std::array kNumpyTypes{"?", "i4", "i8", "f8", "f4", "f8", "f2"};
constexpr std::array kRoles{"parameter", "state", "input", "output"};

struct TensorInfo {
  explicit TensorInfo(const lmc_tensor_info& info)
      : name(info.name),
        role(kRoles.at(info.role)),
        dtype(kDtypes.at(info.dtype)),
        shape(info.shape, info.shape + info.rank) {}

  std::string name;
  std::string role;
  std::string dtype;
  std::vector<int64_t> shape;
};

/// What `item` gives for 0, 1, ..., up to its first null.
template <class T, class Item>
std::vector<T> listed(Item item) {
  std::vector<T> all;
  while (const auto* next = item(all.size())) {
    if constexpr (std::is_same_v<T, std::string>) {
      all.emplace_back(next);
    } else {
      all.emplace_back(*next);
    }
  }
  return all;
}

std::vector<std::string> entries_of(const rt::Plan& plan) {
  return listed<std::string>([&](size_t index) { return lmc_plan_entry_name(plan.get(), index); });
}

template <auto kPort>
std::vector<TensorInfo> ports_of(const rt::Plan& plan, const std::string& entry) {
  if (const auto entries = entries_of(plan); std::ranges::count(entries, entry) == 0) {
    throw Error("the plan has no entry point '{}': it has {}", entry, join(entries, ", "));
  }
  return listed<TensorInfo>([&](size_t index) { return kPort(plan.get(), entry.c_str(), index); });
}

bool is_output(const rt::Plan& plan, const std::string& tensor) {
  return std::ranges::any_of(entries_of(plan), [&](const std::string& entry) {
    const std::vector<TensorInfo> outputs = ports_of<lmc_plan_entry_output>(plan, entry);
    return std::ranges::count(outputs, tensor, &TensorInfo::name) > 0;
  });
}

/// An rt::Instance that any thread may call, and that keeps its bound arrays alive.
class Instance {
 public:
  Instance(std::shared_ptr<rt::Plan> plan, rt::Instance instance)
      : plan_(std::move(plan)),
        is_on_gpu_(lmc_plan_device(plan_->get()) == std::string_view("cuda")),
        instance_(std::move(instance)) {
    // Array libraries order their work with the default stream, and cannot know of lmc's own.
    if (is_on_gpu_) instance_.set_stream(nullptr);
  }

  /// Calls `work(instance)` without the GIL, in turn with other threads.
  template <class Work>
  auto use(Work work) {
    const nb::gil_scoped_release released;
    const std::lock_guard turn(mutex_);
    return work(instance_);
  }

  std::unique_ptr<Instance> share(int32_t threads) {
    return std::make_unique<Instance>(
        plan_, use([&](rt::Instance& source) { return source.share(rt::Options(threads)); }));
  }

  void set_stream(uintptr_t stream) {
    use([&](rt::Instance& instance) { instance.set_stream(reinterpret_cast<void*>(stream)); });
    stream_ = stream;
  }

  void write(const std::string& tensor, nb::handle source) {
    const bool is_array = nb::hasattr(source, "__dlpack__") || PyCapsule_CheckExact(source.ptr());
    const Array array(is_array ? nb::borrow(source) : as_array(source, tensor), stream_);
    use([&](rt::Instance& instance) { instance.write(tensor.c_str(), array.view()); });
  }

  void bind(const std::string& tensor, nb::handle source) {
    std::optional<Array> array;
    if (!source.is_none()) array.emplace(source, stream_);
    if (array && array->is_read_only() && is_output(*plan_, tensor)) {
      throw Error("cannot bind {}: it is written, and the array is read-only", tensor);
    }
    std::vector<std::optional<Array>> released;  // until the GIL is back
    use([&](rt::Instance& instance) {
      if (retired_.size() >= kMostRetired) wait_and_release(released);
      rt::check(lmc_bind(instance.get(), tensor.c_str(), array ? &array->view() : nullptr));
      std::swap(bound_[tensor], array);
      if (is_on_gpu_ && array) retired_.push_back(std::move(array));
    });
  }

  void wait() {
    std::vector<std::optional<Array>> released;
    use([&](rt::Instance&) { wait_and_release(released); });
  }

  nb::object read(const std::string& tensor) {
    const lmc_tensor_info& info = plan_->tensor(tensor.c_str());
    nb::object result = numpy().attr("empty")(TensorInfo(info).shape, kNumpyTypes.at(info.dtype));
    const auto array = nb::cast<nb::ndarray<>>(result, /*convert=*/false);
    use([&](rt::Instance& instance) {
      rt::check(info.dtype == LMC_BF16  // which NumPy lacks
                    ? lmc_read_f64(instance.get(), info.name, static_cast<double*>(array.data()),
                                   array.size())
                    : lmc_read(instance.get(), info.name, array.data(), array.nbytes()));
    });
    return result;
  }

 private:
  /// A GPU may still be using an array that is bound no more, so those are kept until a wait.
  static constexpr size_t kMostRetired = 16;

  static nb::module_ numpy() { return nb::module_::import_("numpy"); }

  /// Python's integers also serve for floats.
  nb::object as_array(nb::handle numbers, const std::string& tensor) const {
    const lmc_dtype dtype = plan_->tensor(tensor.c_str()).dtype;
    const bool is_float = dtype != LMC_BOOL && dtype != LMC_I32 && dtype != LMC_I64;
    return numpy().attr("asarray")(numbers, is_float ? nb::cast("f8") : nb::none());
  }

  void wait_and_release(std::vector<std::optional<Array>>& released) {
    instance_.wait();
    released.swap(retired_);
  }

  const std::shared_ptr<rt::Plan> plan_;
  const bool is_on_gpu_;
  uintptr_t stream_ = 0;
  std::mutex mutex_;
  std::map<std::string, std::optional<Array>> bound_;
  std::vector<std::optional<Array>> retired_;
  rt::Instance instance_;  ///< last, so that its work ends before the arrays go
};

void bind_plan(nb::module_& module) {
  nb::class_<TensorInfo>(module, "TensorInfo", "A tensor of a plan.")
      .def_ro("name", &TensorInfo::name)
      .def_ro("role", &TensorInfo::role, "parameter, state, input or output")
      .def_ro("dtype", &TensorInfo::dtype)
      .def_ro("shape", &TensorInfo::shape)
      .def("__repr__", [](const TensorInfo& info) {
        return strf("{} {} : {}[{}]", info.role, info.name, info.dtype, join(info.shape, ","));
      });

  nb::class_<rt::Plan>(module, "Plan",
                       "A compiled model. It holds native code: load only plans that you trust.")
      .def(
          "__init__", [](rt::Plan* plan, const Path& path) { new (plan) rt::Plan(path); }, "path"_a,
          nb::call_guard<nb::gil_scoped_release>())
      .def_prop_ro("device", [](const rt::Plan& plan) { return lmc_plan_device(plan.get()); })
      .def_prop_ro("precision", [](const rt::Plan& plan) { return lmc_plan_precision(plan.get()); })
      .def_prop_ro("entries", entries_of)
      .def_prop_ro(
          "tensors",
          [](const rt::Plan& plan) {
            return listed<TensorInfo>(
                [&](size_t index) { return lmc_plan_tensor(plan.get(), index); });
          },
          nb::rv_policy::move)
      .def("inputs", ports_of<lmc_plan_entry_input>, "entry"_a)
      .def("outputs", ports_of<lmc_plan_entry_output>, "entry"_a)
      .def(
          "dimension",
          [](const rt::Plan& plan, const std::string& name) {
            const int64_t extent = lmc_plan_dimension(plan.get(), name.c_str());
            if (extent < 0) throw Error("the plan has no dimension '{}'", name);
            return extent;
          },
          "name"_a)
      .def(
          "property",
          [](const rt::Plan& plan, const std::string& key) {
            const char* value = lmc_plan_property(plan.get(), key.c_str());
            return value != nullptr ? std::optional<std::string>(value) : std::nullopt;
          },
          "key"_a);
}

/// A method that hands its one argument to rt::Instance's, as text or as a number.
template <class Argument, class Parameter>
auto passing(void (rt::Instance::*method)(Parameter)) {
  return [method](Instance& self, const Argument& argument) {
    self.use([&](rt::Instance& instance) {
      if constexpr (std::is_pointer_v<Parameter>) {
        (instance.*method)(argument.c_str());
      } else {
        (instance.*method)(argument);
      }
    });
  };
}

void bind_instance(nb::module_& module) {
  nb::class_<rt::State>(module, "State", "A copy of some of an instance's state. It never changes.")
      .def_static(
          "load", [](const Path& path) { return rt::State::read_file(path); }, "path"_a)
      .def(
          "save", [](const rt::State& state, const Path& path) { state.write_file(path); },
          "path"_a);

  nb::class_<Instance>(module, "Instance", "A plan's tensors on its device.")
      .def(
          "__init__",
          [](Instance* self, const std::shared_ptr<rt::Plan>& plan, int32_t threads, int32_t gpu) {
            const nb::gil_scoped_release released;
            new (self) Instance(plan, rt::Instance(*plan, rt::Options(threads, gpu)));
          },
          "plan"_a, nb::kw_only(), "threads"_a = 0, "gpu"_a = 0)
      .def("share", &Instance::share, nb::kw_only(), "threads"_a = 0,
           "Another instance on the same weights, which neither may then change.")
      .def("write", &Instance::write, "tensor"_a, "array"_a,
           "Copies an array, a number or a list into a tensor.")
      .def("bind", &Instance::bind, "tensor"_a, "array"_a.none(),
           "Makes an input or output live in the array, with no copy. None ends that.")
      .def("run", passing<std::string>(&rt::Instance::run), "entry"_a)
      .def("read", &Instance::read, "tensor"_a,
           nb::sig("def read(self, tensor: str) -> numpy.typing.NDArray[typing.Any]"),
           "Waits, then copies the tensor to a new array.")
      .def("wait", &Instance::wait, "Waits for all work, and reports any fault in it.")
      .def("set_stream", &Instance::set_stream, "stream"_a,
           "Enqueues later work on this CUDA stream. At first it is 0, the default one.")
      .def("initialize", passing<uint64_t>(&rt::Instance::initialize), "seed"_a)
      .def("reset_state", passing<std::string>(&rt::Instance::reset_state), "prefix"_a = "")
      .def("load_weights", passing<Path>(&rt::Instance::load_weights), "path"_a)
      .def("save_weights", passing<Path>(&rt::Instance::save_weights), "path"_a)
      .def(
          "save_state",
          [](Instance& self, const std::string& prefix) {
            return self.use([&](rt::Instance& from) { return rt::State(from, prefix.c_str()); });
          },
          "prefix"_a = "", "Copies the state whose names start with the prefix.")
      .def(
          "restore_state",
          [](Instance& self, const rt::State& state) {
            self.use([&](rt::Instance& instance) { state.restore(instance); });
          },
          "state"_a);
}

void bind_tokenizer(nb::module_& module) {
  nb::class_<rt::Tokenizer>(module, "Tokenizer", "Reads text as a plan's model was trained to.")
      .def(nb::init<const rt::Plan&>(), "plan"_a)
      .def("__len__", &rt::Tokenizer::size)
      .def(
          "token",
          [](const rt::Tokenizer& tokenizer, int32_t id) {
            if (const char* token = tokenizer.token(id)) return token;
            throw Error("id {} is outside a vocabulary of {}", id, tokenizer.size());
          },
          "id"_a)
      .def(
          "id",
          [](const rt::Tokenizer& tokenizer, const std::string& token) {
            const int32_t id = tokenizer.id(token.c_str());
            if (id < 0) throw Error("the vocabulary has no token '{}'", token);
            return id;
          },
          "token"_a)
      .def(
          "encode",
          [](const rt::Tokenizer& tokenizer, const std::string& text) {
            return tokenizer.encode(text);
          },
          "text"_a)
      .def("decode", &rt::Tokenizer::decode, "ids"_a);
}

}  // namespace

void bind_runtime(nb::module_& module) {
  bind_plan(module);
  bind_instance(module);
  bind_tokenizer(module);
}

}  // namespace lmc::python
