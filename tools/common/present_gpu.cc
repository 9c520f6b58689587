#include "tools/common/present_gpu.h"

#include <memory>

#include "support/format.h"
#include "tools/common/console.h"
#include "tools/common/handles.h"

namespace lmc {

Target describe_gpu(int ordinal, const lmc_gpu_info& info) {
  int32_t blocks = 0;
  // Asking takes a context, which a GPU that is full or in exclusive use refuses.
  if (const std::unique_ptr<lmc_status, DestroyHandle> busy{
          lmc_gpu_largest_cluster(ordinal, &blocks)}) {
    blocks = Target::kPortableCluster;
    print_note(strf(
        "the GPU could not be asked for its largest cluster, so the plan keeps to {} blocks ({})",
        blocks, lmc_status_message(busy.get())));
  }
  return Target::cuda(info.architecture, info.multiprocessors, blocks);
}

}  // namespace lmc
