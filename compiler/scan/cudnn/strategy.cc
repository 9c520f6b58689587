// cuDNN's layer, as a yardstick. It runs only when asked for, so that no other plan needs cuDNN.
#include "compiler/scan/strategy.h"

namespace lmc {

extern const Strategy kCudnnStrategy{
    .name = ScanStrategy::kCudnn.name,
    .passes = {{Hook::kBeforeGradients, "use-cudnn"}},
};

}  // namespace lmc
