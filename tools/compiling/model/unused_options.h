// No command accepts an option and ignores it. The parser refuses those that a command never uses.
// These functions refuse those that it has no use for with this model, or beside other options.
#pragma once

#include <initializer_list>
#include <string>
#include <string_view>

#include "tools/compiling/model/model.h"

namespace lmc {

using OptionNames = std::initializer_list<const char*>;

/// Throws UsageError, with the reason, if the command line has one of the options.
void refuse_unused(const CompileFlags& flags, OptionNames options, std::string_view reason);

/// Of the options that shape tokens and a vocabulary, those that no command could apply.
void refuse_unused_text_options(const Model& model, const CompileFlags& flags);

/// For training, which reads all three splits.
void refuse_unused_splits(const CompileFlags& flags);

/// Whether the model lacks a vocabulary, and the options name a training text to make one of.
bool learns_vocabulary(const Model& model, const CompileFlags& flags);

/// For a command that reads data only to make a vocabulary. `others` have no other use there
/// either.
void refuse_unused_data(const Model& model, const CompileFlags& flags, OptionNames others = {});

/// For a command that reads one file: --text, else --test, else the test part of --data.
void refuse_second_source(const CompileFlags& flags);

}  // namespace lmc
