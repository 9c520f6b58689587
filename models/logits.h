#pragma once

#include <string>

#include "compiler/ir/graph.h"

namespace lmc::models {

/// Records logits [..., classes] for a model's output, which may have been normalised already.
///
///   softmax(z), log(softmax(z))    z, moved and cast as the output was
///   other probabilities            their logarithm, as for a mean of softmaxes
///   z or sigmoid(z), one a row     [0, z], for two classes
///   anything else                  the output itself
///
/// The output must belong to the region that is being recorded. Throws Error, with `name`, if it is
/// normalised along another axis than the last, or holds neither logits nor a distribution.
Value logits_of(Value output, const std::string& name);

}  // namespace lmc::models
