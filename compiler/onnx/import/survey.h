#pragma once

#include "compiler/onnx/schema.h"

namespace lmc::onnx {

bool is_standard_domain(const std::string& domain);

/// A first look at a graph and those within it. Throws one Error that lists every operator,
/// attribute and element type that lmc lacks, so that nobody has to find them one at a time.
void require_supported(const proto::GraphProto& graph);

}  // namespace lmc::onnx
