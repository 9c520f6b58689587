#include "runtime/cpu/executor.h"

#include <algorithm>

#include "runtime/cpu/host.h"
#include "support/error.h"

namespace lmc::runtime {
namespace {

constexpr int kMaxThreads = 1024;

int thread_count(int wanted) {
  if (wanted > kMaxThreads) throw Error("{} threads are more than {}", wanted, kMaxThreads);
  return wanted > 0 ? wanted : available_threads();
}

std::byte* pointer(const View& view, Bases bases, Iterations iterations) {
  return reinterpret_cast<std::byte*>(view.address(bases, iterations));
}

}  // namespace

CpuExecutor::CpuExecutor(const Plan& plan, int threads)
    : set_(instruction_set(plan.architecture)),
      pool_(thread_count(threads)),
      products_(set_, pool_) {
  for (const std::string_view code : plan.binaries) objects_.emplace_back(code);
  for (const Kernel& kernel : plan.kernels) {
    kernels_.push_back(objects_[kernel.binary].kernel(kernel.symbol));
  }
}

void CpuExecutor::prepare(const Entry& entry) {
  for (const Command& outermost : entry.commands) products_.prepare(outermost);
  for_each_command(entry.commands, [&](const Command& command) {
    const auto* launch = std::get_if<Launch>(&command.action);
    const auto* product = std::get_if<Product>(&command.action);
    if (product != nullptr && product->epilogue) launch = &product->epilogue->launch;
    if (launch != nullptr) arguments_.resize(std::max(arguments_.size(), launch->arguments.size()));
  });
}

void CpuExecutor::forget(const Entry& entry) {
  for_each_command(entry.commands, [&](const Command& command) {
    if (const auto* product = std::get_if<Product>(&command.action)) products_.forget(*product);
  });
}

CpuKernel CpuExecutor::kernel_of(const Launch& launch, Bases bases, Iterations iterations) {
  std::ranges::transform(launch.arguments, arguments_.begin(),
                         [&](const View& view) { return pointer(view, bases, iterations); });
  return kernels_[launch.kernel];
}

void CpuExecutor::run(const Command& command, Bases bases, Iterations iterations) {
  if (const auto* launch = std::get_if<Launch>(&command.action)) {
    const CpuKernel kernel = kernel_of(*launch, bases, iterations);
    return pool_.run(launch->blocks, [&](int64_t begin, int64_t end, int) {
      kernel(arguments_.data(), begin, end);
    });
  }
  const auto& product = std::get<Product>(command.action);
  const std::optional<Epilogue>& epilogue = product.epilogue;
  products_.run(product,
                {.a = pointer(product.a.view, bases, iterations),
                 .b = pointer(product.b.view, bases, iterations),
                 .c = pointer(product.c.view, bases, iterations),
                 .epilogue = epilogue ? kernel_of(epilogue->launch, bases, iterations) : nullptr,
                 .epilogue_arguments = arguments_.data()},
                iterations);
}

}  // namespace lmc::runtime
