#include "runtime/ranks/rank_check.h"

#include "runtime/core/dtype.h"
#include "support/error.h"

namespace lmc::runtime {

void check_rank(const Plan& plan, World& world) {
  if (!plan.shard) return;
  if (const Shard& self = world.self(); *plan.shard != self) {
    throw Error("it was compiled for rank {} of {}, and this process is rank {} of {}",
                plan.shard->rank, plan.shard->ranks, self.rank, self.ranks);
  }
  std::string all;
  for (const Entry& entry : plan.entries) {
    for (const Command& command : entry.commands) {
      const auto* collective = std::get_if<Collective>(&command.action);
      if (collective == nullptr) continue;
      all += strf("\n{} {}", entry.name, static_cast<int>(collective->exchange));
      for (const Transfer& each : collective->transfers) {
        all += strf(" {}[{}]", name_of(each.dtype), each.count);
      }
    }
  }
  world.require_same(all, "plan's collectives");
}

}  // namespace lmc::runtime
