// Small, sound inputs for each of readers.h.
#pragma once

#include <string>
#include <vector>

namespace lmc::plan {
struct PlanT;
}  // namespace lmc::plan

namespace lmc::fuzz {

using Inputs = std::vector<std::string>;

/// The lit tests' modules that are models, which between them have every op.
Inputs text_ir_seeds();
/// FlatBuffers, without their envelopes.
Inputs model_seeds();
Inputs plan_seeds();
std::string packed(const plan::PlanT& plan);
/// PyTorch's models in tests/onnx, and in onnx/ here those of test_operators.py and
/// test_exporters.py.
Inputs onnx_seeds();
/// The JSON header, a zero byte, and the data.
Inputs safetensors_seeds();
Inputs checkpoint_seeds();

Inputs text_seeds();
Inputs vocabulary_seeds();
Inputs table_seeds();
Inputs labelled_text_seeds();

}  // namespace lmc::fuzz
