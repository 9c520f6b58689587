// The options that say what a forecaster or a classifier reads, and how.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "tools/training/tasks/examples.h"

namespace lmc {

/// All of a file, or with --split its test part.
template <class File>
Part<File> part_to_evaluate(Part<File> whole, const RunFlags& flags) {
  if (!flags.split || !is_share_of_file(flags, Split::kTest)) return whole;
  const auto [begin, end] = share_of_file(flags, Split::kTest, whole.size());
  return {whole.file, whole.path, begin, end};
}

/// The flags with one more dimension. Throws Error if --dim says otherwise.
RunFlags with_dimension_of_data(RunFlags flags, const std::string& name, int64_t extent);

/// Applies the --set of `eval` or `predict`, which may only say how a file is read.
void apply_reading_settings(Model& model, const std::vector<std::string>& pairs);

/// A run keeps the rules for reading and splitting its data that it began with. Otherwise it would
/// be tested on what it had trained on.
void note_data_rules(Model& model);
bool began_in_format_1(const Model& model);

}  // namespace lmc
