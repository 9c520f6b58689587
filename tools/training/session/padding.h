// Running a plan on tensors that are smaller than those it was compiled for.
#pragma once

#include <set>
#include <string>

#include "runtime/core/safetensors.h"
#include "tools/compiling/model/model.h"

namespace lmc {

/// The dimensions in the property `ENTRY.padded`. By it the model promises that zeros at the end of
/// those axes change no other element of the entry point's outputs.
std::set<std::string> padded_dimensions(const Model& model, const std::string& entry);

/// The tensor with each axis cut short or filled with zeros. Its data is a view into `content`,
/// unless it had that shape already.
runtime::StoredTensor resized(const runtime::StoredTensor& tensor, const Extents& shape,
                              std::string& content);

}  // namespace lmc
