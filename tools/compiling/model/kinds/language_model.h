#pragma once

#include "tools/compiling/model/model_kind.h"

namespace lmc {

bool is_language_model(const Model& model);
const ModelKind& language_model_kind();

}  // namespace lmc
