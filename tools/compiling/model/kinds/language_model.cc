#include "tools/compiling/model/kinds/language_model.h"

#include <algorithm>
#include <utility>

#include "models/language_forward.h"
#include "support/error.h"
#include "tools/compiling/model/kinds/skipping_entry.h"

namespace lmc {
namespace {

/// A language model that can train on chip can then also score and search there.
void limit_rows_to_batch(Bindings& dimensions, const Bindings& chosen) {
  for (const char* name : {"score_batch", "beams"}) {
    if (chosen.contains(name) || !dimensions.contains(name) || !dimensions.contains("batch"))
      continue;
    dimensions[name] = std::min(dimensions[name], dimensions["batch"]);
  }
}

/// cuDNN has no resets, so it can start a line only with a call.
void score_single_steps(Bindings& dimensions, const Bindings& chosen) {
  if (dimensions.contains("score_steps") && !chosen.contains("score_steps"))
    dimensions["score_steps"] = 1;
}

class LanguageModelKind : public ModelKind {
  void adjust_dimensions(Model& model, const CompileFlags& flags,
                         const Bindings& chosen) const override {
    for (const auto& [name, extent] : chosen) {
      if (extent > 0) continue;
      throw Error("{} is a language model, so its dimension '{}' cannot be 0", model.path, name);
    }
    Bindings& dimensions = model.module->dimensions;
    if (flags.scan == ScanStrategy::kPersistent) limit_rows_to_batch(dimensions, chosen);
    if (flags.scan == ScanStrategy::kCudnn) score_single_steps(dimensions, chosen);
  }

  std::vector<std::string> inference_dimensions() const override {
    return {"score_steps", "score_batch", "beams"};
  }

  bool serves_training(std::string_view entry) const override { return entry == "validate"; }

  void require_deployable(const Model& model) const override {
    if (model.vocabulary) return;
    throw Error(
        "--inference needs a vocabulary: give --vocab FILE, or the --data that {} was trained on",
        model.path);
  }

  void supply_forward(Module& module) const override {
    module = models::to_language_forward(std::move(module));
  }

  void prepare_for_ranks(Module& module) const override { add_skipping_entry(module); }
};

}  // namespace

bool is_language_model(const Model& model) { return model.property("task") == "language-model"; }

const ModelKind& language_model_kind() {
  static const LanguageModelKind kKind;
  return kKind;
}

}  // namespace lmc
