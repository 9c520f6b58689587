// Choosing among classes, as graph code.
#pragma once

#include "compiler/builder/layers.h"

namespace lmc {

/// The i32 index of the largest element along the last axis: the lowest of several. As in
/// PyTorch, NaN counts as larger than any number.
Value argmax(Value x);

/// Draws an index from softmax(logits / temperature), for logits [classes] and scalar settings.
///
/// Only the `top_k` likeliest classes take part, and of those only the fewest that hold `top_p` of
/// their probability. Classes that are equally likely stay or go together. At temperature 0 the
/// result is `argmax`.
Value sample(EntryPoint& entry, Value logits, Value temperature, Value top_k, Value top_p);

}  // namespace lmc
