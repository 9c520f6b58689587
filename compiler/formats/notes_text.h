// The text IR spells a node's notes as further attributes, so that a pass can be tested alone.
#pragma once

#include "compiler/ir/graph.h"

namespace lmc {

Attributes to_attributes(const Notes& notes);

/// Moves the attributes that spell notes into the node's notes. Throws Error for one of a wrong
/// kind.
void take_notes(Node& node);

}  // namespace lmc
