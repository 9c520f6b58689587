#include "compiler/kernel/history.h"

#include <algorithm>
#include <map>

namespace lmc {
namespace {

// Each half of the cache keeps a copy of what its multiprocessors read from the other half.
constexpr double kUsableShare = 0.55;

// A gather reads only a part of its table.
void count_bytes_read(const ScalarGraph& graph, std::map<BufferId, int64_t>& bytes) {
  for (ScalarId id = 0; id < graph.size(); ++id) {
    if (graph[id].kind != Scalar::Kind::kLoad) continue;
    int64_t count = byte_size(graph[id].dtype);
    for (ScalarId variable = 0; variable < id; ++variable) {
      if (graph[variable].kind == Scalar::Kind::kVariable && graph.depends_on(id, variable))
        count *= graph.extent(variable).bound();
    }
    bytes[graph.arguments()[graph[id].integer].address.buffer] += count;
  }
}

}  // namespace

Buffers passing_weights(const std::vector<Command>& commands, const Memory& memory,
                        int64_t cache_bytes) {
  std::map<BufferId, int64_t> bytes_read;
  for (const Command& command : commands) {
    const auto* launch = std::get_if<Launch>(&command.action);
    if (!launch) return {};
    for (const Launch::Part& part : launch->parts) count_bytes_read(graph_of(part), bytes_read);
  }
  Buffers passing;
  auto room = static_cast<int64_t>(kUsableShare * static_cast<double>(cache_bytes));

  for (const auto& [id, read] : bytes_read) {
    if (memory.buffers[id].section != Section::kWeights) continue;
    const int64_t bytes = std::min(read, memory.buffers[id].bytes);
    if (bytes <= room) {
      room -= bytes;
    } else {
      passing.insert(id);
    }
  }
  return passing;
}

}  // namespace lmc
