#include "tools/training/text/trained_model.h"

#include "support/error.h"
#include "tools/compiling/model/kinds/language_model.h"
#include "tools/compiling/plan/compile_model.h"

namespace lmc {

void require_trained_language_model(Model& model, const RunFlags& flags) {
  if (!is_language_model(model)) {
    throw Error("{} is not a language model: it lacks the property task=language-model",
                model.path);
  }
  if (!model.has_weights()) {
    throw Error("{} has no weights: give the folder that `lmrun train` wrote, or --weights FILE",
                flags.model);
  }
  model.learn_vocabulary(flags);
  if (!model.vocabulary) {
    throw Error("{} has no vocabulary: give --vocab FILE, or the --data that it was trained on",
                flags.model);
  }
  settle_dimensions(model, flags);
}

}  // namespace lmc
