#include "runtime/cpu/cpu_device.h"

#include <algorithm>
#include <chrono>
#include <cmath>
#include <cstring>
#include <memory>
#include <numbers>
#include <utility>

#include "runtime/core/dtype.h"
#include "runtime/core/random.h"
#include "runtime/core/trace_range.h"
#include "runtime/cpu/host.h"
#include "runtime/cpu/products.h"
#include "runtime/cpu/shared_object.h"
#include "runtime/cpu/thread_pool.h"
#include "runtime/ranks/world.h"
#include "support/error.h"

namespace lmc::runtime {
namespace {

constexpr int kMaxThreads = 1024;

/// In (0, 1], so that it has a logarithm.
double uniform(uint64_t key, uint64_t counter) {
  return static_cast<double>((random_bits(key, counter) >> 11) + 1) * 0x1p-53;
}

/// By the Box-Muller transform.
double normal(uint64_t key, uint64_t counter) {
  return std::sqrt(-2 * std::log(uniform(key, 2 * counter))) *
         std::cos(2 * std::numbers::pi * uniform(key, 2 * counter + 1));
}

[[noreturn]] void refuse_gpu_memory() {
  throw Error("the view is of GPU memory, and the plan is for the CPU");
}

class CpuDevice final : public Device {
 public:
  CpuDevice(const Plan& plan, const InstructionSet& set, int threads, World& world)
      : plan_(plan),
        world_(world),
        name_(strf("{}, {} thread{}", processor_name(), threads, threads == 1 ? "" : "s")),
        arena_(std::make_shared<Pages>(plan.arena_bytes, "its arena")),
        weights_(arena_),
        pool_(threads),
        products_(set, pool_) {
    for (const std::string_view code : plan.binaries) objects_.emplace_back(code);
    for (const Kernel& kernel : plan.kernels) {
      kernels_.push_back(objects_[kernel.binary].kernel(kernel.symbol));
    }
    for (const Entry* entry : plan.all_entries()) prepare(*entry);
    iterations_.reserve(kMaxLoopDepth);
  }

  const std::string& name() const override { return name_; }

  void share_weights(Device& source) override {
    const auto& other = dynamic_cast<CpuDevice&>(source);
    weights_ = other.weights_;
    products_.share_copies(other.products_);
  }

  void set_stream(void* stream) override {
    if (stream != LMC_OWN_STREAM) throw Error("a plan for the CPU runs on no CUDA stream");
  }

  void write(Range target, const void* source) override {
    std::memcpy(address(target), source, target.bytes);
  }

  void read(Range source, void* target) override {
    std::memcpy(target, address(source), source.bytes);
  }

  void set_bytes(Range target, uint8_t value) override {
    std::memset(address(target), value, target.bytes);
  }

  void fetch(const void*, int64_t, void*) override { refuse_gpu_memory(); }

  void draw(Fill distribution, uint64_t key, std::span<double> numbers) override {
    const auto number = distribution == Fill::kUniform ? uniform : normal;
    pool_.run(std::ssize(numbers), [&](int64_t begin, int64_t end, int) {
      for (int64_t i = begin; i < end; ++i) numbers[i] = number(key, i);
    });
  }

  std::optional<int64_t> locate(const lmc_view& view) override {
    if (view.memory == LMC_DEVICE) refuse_gpu_memory();
    return reinterpret_cast<intptr_t>(view.data) - reinterpret_cast<intptr_t>(arena_->data());
  }

  void adopt(const Entry& entry) override { prepare(entry); }

  void forget(const Entry& entry) override {
    for_each_command(entry.commands, [&](const Command& command) {
      if (const auto* product = std::get_if<Product>(&command.action)) products_.forget(*product);
    });
  }

  void run(const Entry& entry) override {
    for (const Command& command : entry.commands) {
      if (command.lane == 0 && !command.after.empty()) await_collectives();
      run(command);
    }
    await_collectives();
    finish(entry);
  }

  std::vector<double> time_commands(const Entry& entry) override {
    using Clock = std::chrono::steady_clock;
    std::vector<double> times;
    for (const Command& command : entry.commands) {
      const TraceRange range(command.label);
      const Clock::time_point start = Clock::now();
      run(command);
      await_collectives();
      times.push_back(std::chrono::duration<double, std::micro>(Clock::now() - start).count());
    }
    finish(entry);
    return times;
  }

  void wait() override {}

 private:
  /// Makes and allocates all that a run needs.
  void prepare(const Entry& entry) {
    for (const Command& outermost : entry.commands) products_.prepare(outermost);
    for_each_command(entry.commands, [&](const Command& command) {
      const auto* launch = std::get_if<Launch>(&command.action);
      const auto* product = std::get_if<Product>(&command.action);
      if (product != nullptr && product->epilogue) launch = &product->epilogue->launch;
      if (launch != nullptr)
        arguments_.resize(std::max(arguments_.size(), launch->arguments.size()));
    });
  }

  /// The refresh commands run whenever the caller has changed a parameter.
  void finish(const Entry& entry) {
    if (entry.writes_parameters || &entry == &plan_.refresh) products_.note_changed_parameters();
  }

  std::byte* address(const View& view) const {
    return (view.is_in_weights ? weights_ : arena_)->data() + view.at(iterations_);
  }

  std::byte* address(Range range) const {
    return (range.offset < plan_.weights_bytes ? weights_ : arena_)->data() + range.offset;
  }

  void start(const Collective& collective) {
    for (const auto& [source, target, dtype, count] : collective.transfers) {
      if (collective.exchange == Exchange::kSum) {
        world_.start_sum(address(target), count, dtype);
      } else {
        world_.start_gather(address(source), count * size_of(dtype), address(target));
      }
    }
    has_collectives_running_ = true;
  }

  void await_collectives() {
    if (std::exchange(has_collectives_running_, false)) world_.finish("a step");
  }

  void run(const Command& outermost) {
    if (const auto* collective = std::get_if<Collective>(&outermost.action)) {
      return start(*collective);
    }
    unroll(outermost, iterations_, [&](const Command& command) {
      if (has_collectives_running_) world_.advance();
      if (const auto* launch = std::get_if<Launch>(&command.action)) return run(*launch);
      run(std::get<Product>(command.action));
    });
  }

  /// Leaves the kernel's arguments in `arguments_`.
  CpuKernel kernel_of(const Launch& launch) {
    std::ranges::transform(launch.arguments, arguments_.begin(),
                           [&](const View& view) { return address(view); });
    return kernels_[launch.kernel];
  }

  void run(const Launch& launch) {
    const CpuKernel kernel = kernel_of(launch);
    pool_.run(plan_.kernels[launch.kernel].blocks,
              [&](int64_t begin, int64_t end, int) { kernel(arguments_.data(), begin, end); });
  }

  void run(const Product& product) {
    products_.run(product,
                  {.a = address(product.a.view),
                   .b = address(product.b.view),
                   .c = address(product.c.view),
                   .epilogue = product.epilogue ? kernel_of(product.epilogue->launch) : nullptr,
                   .epilogue_arguments = arguments_.data()},
                  iterations_);
  }

  const Plan& plan_;
  World& world_;
  const std::string name_;
  const std::shared_ptr<Pages> arena_;
  /// The arena whose weights are used. Those in any other are never touched, and take no memory.
  std::shared_ptr<Pages> weights_;
  std::vector<SharedObject> objects_;
  std::vector<CpuKernel> kernels_;
  ThreadPool pool_;
  Products products_;
  std::vector<int64_t> iterations_;
  std::vector<void*> arguments_;
  bool has_collectives_running_ = false;
};

}  // namespace

std::unique_ptr<Device> make_cpu_device(const Plan& plan, int threads, World& world) {
  const InstructionSet& set = instruction_set(plan.architecture);
  if (threads > kMaxThreads) throw Error("{} threads are more than {}", threads, kMaxThreads);
  return std::make_unique<CpuDevice>(plan, set, threads > 0 ? threads : available_threads(), world);
}

}  // namespace lmc::runtime
