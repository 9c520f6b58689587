#pragma once

#include "tools/compiling/model/model.h"
#include "tools/training/session/flags.h"

namespace lmc {

/// Checks that it is a language model with weights and a vocabulary, and settles its dimensions.
void require_trained_language_model(Model& model, const RunFlags& flags);

}  // namespace lmc
