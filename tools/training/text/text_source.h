// Which text a language model's `eval`, `predict` or `score` reads. To a model that lacks a
// vocabulary, --data is the training text to make one of. To any other, it is the text to read.
#pragma once

#include <string>

#include "tools/compiling/model/model.h"
#include "tools/training/session/flags.h"

namespace lmc {

/// --text, else the test file of the data options, else empty. Call it before the model learns a
/// vocabulary. Throws UsageError for an option that would go unused.
std::string file_of_text(const Model& model, const RunFlags& flags, const std::string& text);

/// The same for a command that answers each line, and so takes no share of a file.
std::string file_of_lines(const Model& model, const RunFlags& flags, const std::string& text);

}  // namespace lmc
