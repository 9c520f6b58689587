#pragma once

#include <filesystem>

#include "runtime/core/safetensors.h"

namespace lmc {

/// The metadata of the weights that a training run writes.
runtime::Metadata mark_of_training();

/// The weights that a model folder means: its best by validation, else its latest, else an empty
/// path. Weights that the user has put in place of the latest come before the best, with a note.
std::filesystem::path weights_in(const std::filesystem::path& folder);

}  // namespace lmc
