#pragma once

#include <filesystem>
#include <string>
#include <string_view>

#include "compiler/ir/module.h"

namespace lmc {

/// The content of a model file. Throws Error unless the module passes `verify_model`.
std::string write_model(const Module& module);

/// A module that has passed `verify_model`. The bytes are not trusted: whatever is wrong with them
/// is an Error that names `origin`.
Module read_model(std::string_view bytes, std::string_view origin);

/// A model file or text IR, told apart by content. Text may be any stage of compilation, so it has
/// passed only `verify`.
Module read_module(std::string_view bytes, std::string_view origin);
Module load_module(const std::filesystem::path& path);

}  // namespace lmc
