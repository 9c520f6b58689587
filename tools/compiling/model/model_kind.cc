#include "tools/compiling/model/model_kind.h"

#include "tools/compiling/model/kinds/language_model.h"
#include "tools/compiling/model/unused_options.h"

namespace lmc {
namespace {

class ClassifierKind : public ModelKind {
  void refuse_options(const CompileFlags& flags) const override {
    refuse_unused(flags, {"--blank-lines"}, "a classifier reads each text on its own");
  }
};

}  // namespace

const ModelKind& ModelKind::of(const Model& model) {
  static const ModelKind kGraph;
  static const ClassifierKind kClassifier;
  if (is_language_model(model)) return language_model_kind();
  return model.property("task") == "classifier" ? kClassifier : kGraph;
}

}  // namespace lmc
