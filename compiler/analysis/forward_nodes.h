#pragma once

#include <set>
#include <string>
#include <unordered_set>

#include "compiler/ir/module.h"

namespace lmc {

/// The nodes of the function's own region that its outputs need, but for those that are `later`.
/// They make up the forward call of a stateless plan, and the others the backward one.
std::unordered_set<const Node*> forward_nodes(const Function& function,
                                              const std::set<std::string>& later);

}  // namespace lmc
