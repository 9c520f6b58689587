#include "runtime/cpu/cpu_device.h"

#include <array>
#include <chrono>
#include <cmath>
#include <cstring>
#include <memory>
#include <numbers>
#include <utility>

#include "runtime/core/dtype.h"
#include "runtime/core/random.h"
#include "runtime/core/trace_range.h"
#include "runtime/cpu/executor.h"
#include "runtime/cpu/host.h"
#include "runtime/ranks/world.h"
#include "support/error.h"

namespace lmc::runtime {
namespace {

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
  CpuDevice(const Plan& plan, int threads, World& world)
      : plan_(plan),
        world_(world),
        executor_(plan, threads),
        name_(strf("{}, {} thread{}", processor_name(), executor_.pool().size(),
                   executor_.pool().size() == 1 ? "" : "s")),
        arena_(std::make_shared<Pages>(plan.arena_bytes, "its arena")),
        weights_(arena_) {
    for (const Entry* entry : plan.all_entries()) executor_.prepare(*entry);
    iterations_.reserve(kMaxLoopDepth);
  }

  const std::string& name() const override { return name_; }

  void share_weights(Device& source) override {
    auto& other = dynamic_cast<CpuDevice&>(source);
    weights_ = other.weights_;
    executor_.products().share_copies(other.executor_.products());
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
    executor_.pool().run(std::ssize(numbers), [&](int64_t begin, int64_t end, int) {
      for (int64_t i = begin; i < end; ++i) numbers[i] = number(key, i);
    });
  }

  std::optional<int64_t> locate(const lmc_view& view) override {
    if (view.memory == LMC_DEVICE) refuse_gpu_memory();
    return reinterpret_cast<intptr_t>(view.data) - reinterpret_cast<intptr_t>(arena_->data());
  }

  void adopt(const Entry& entry) override { executor_.prepare(entry); }
  void forget(const Entry& entry) override { executor_.forget(entry); }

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
  /// The refresh commands run whenever the caller has changed a parameter.
  void finish(const Entry& entry) {
    if (entry.writes_parameters || &entry == &plan_.refresh)
      executor_.products().note_changed_parameters();
  }

  std::array<uintptr_t, 2> bases() const {
    return {reinterpret_cast<uintptr_t>(arena_->data()),
            reinterpret_cast<uintptr_t>(weights_->data())};
  }

  std::byte* address(const View& view) const {
    return reinterpret_cast<std::byte*>(view.address(bases(), iterations_));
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
      executor_.run(command, bases(), iterations_);
    });
  }

  const Plan& plan_;
  World& world_;
  CpuExecutor executor_;
  const std::string name_;
  const std::shared_ptr<Pages> arena_;
  /// The arena whose weights are used. Those in any other are never touched, and take no memory.
  std::shared_ptr<Pages> weights_;
  std::vector<int64_t> iterations_;
  bool has_collectives_running_ = false;
};

}  // namespace

std::unique_ptr<Device> make_cpu_device(const Plan& plan, int threads, World& world) {
  return std::make_unique<CpuDevice>(plan, threads, world);
}

}  // namespace lmc::runtime
