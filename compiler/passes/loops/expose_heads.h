#pragma once

#include "compiler/ir/module.h"

namespace lmc {

/// Gives a carry the axis of heads that its step makes by a reshape.
///
///   scan carry(h: [b, 12]) { tanh(x + reshape(f(reshape(h) : [b, 3, 4])) : [b, 12]) }
/// becomes
///   scan carry(h: [b, 3, 4]) { tanh(reshape(x) : [b, 3, 4] + f(h)) }
///
/// Strategies follow the axes of carries, so they would not see that these heads never meet. A scan
/// whose heads do meet is left alone.
void expose_heads(Function& function);

}  // namespace lmc
