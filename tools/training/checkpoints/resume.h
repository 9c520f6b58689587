// From a checkpoint back to what `lmrun train` starts with.
#pragma once

#include <filesystem>

#include "tools/training/checkpoints/checkpoint.h"

namespace lmc {

/// Throws Error, with the cure, if the folder has none.
std::filesystem::path find_checkpoint(const std::filesystem::path& folder);

/// The run's own flags, but for those that are given now.
TrainFlags flags_to_resume(TrainFlags kept, const TrainFlags& given);

/// The checkpoint's model and vocabulary. If the flags name a plan of that model, the plan.
Model model_to_resume(const RunSetup& setup, const TrainFlags& flags,
                      const std::filesystem::path& origin);

/// Throws Error, naming the file that has changed.
void require_same_data(const DataSources& then, const DataSources& now,
                       const std::filesystem::path& folder);

}  // namespace lmc
