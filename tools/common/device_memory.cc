#include "tools/common/device_memory.h"

#include <unistd.h>

#include <algorithm>
#include <fstream>
#include <memory>

#include "tools/common/handles.h"

namespace lmc {
namespace {

int64_t host_memory() {
  int64_t bytes = sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE);
  // A container's limit, in either version of control groups.
  for (const char* file :
       {"/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes"}) {
    if (int64_t limit = 0; std::ifstream(file) >> limit) bytes = std::min(bytes, limit);
  }
  return bytes;
}

}  // namespace

std::optional<int64_t> usual_memory_budget(const Target& target, int gpu) {
  // The rest is for the driver, the libraries and the program itself.
  const auto most_of = [](int64_t bytes) { return bytes - bytes / 10; };
  if (!target.is_cuda()) return most_of(host_memory());
  lmc_gpu_info info{};
  const std::unique_ptr<lmc_status, DestroyHandle> absent(lmc_gpu_query(gpu, &info));
  return absent ? std::nullopt : std::optional(most_of(info.memory_bytes));
}

}  // namespace lmc
