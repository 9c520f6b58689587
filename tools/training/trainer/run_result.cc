#include "tools/training/trainer/run_result.h"

#include "support/format.h"
#include "tools/training/trainer/progress.h"

namespace lmc {
namespace {

std::string describe(const Outcome& outcome) {
  return strf("valid {}, test {}", to_text(outcome.valid), to_text(outcome.test));
}

void add_outcome(JsonObject& object, const std::string& prefix, const Outcome& outcome) {
  add_figures(object, prefix + "valid_", outcome.valid);
  add_figures(object, prefix + "test_", outcome.test);
}

}  // namespace

std::string to_text(const RunResult& result) {
  std::string text = describe(result.outcome()) + '\n';
  if (result.best) {
    text += strf("those are the best weights{}; the last, in {}, have {}\n",
                 result.best_epoch ? strf(", from epoch {}", *result.best_epoch) : "", kWeightsFile,
                 describe(result.last));
  }
  return text + strf("{} steps in {} at {:.0f} {}/s; the model is in {}", result.steps,
                     clock_time(result.seconds), result.items_per_second, result.items,
                     result.folder);
}

std::string to_json(const RunResult& result) {
  JsonObject object;
  add_outcome(object.add("steps", result.steps), "", result.outcome());
  if (result.best) {
    if (result.best_epoch) object.add("best_epoch", *result.best_epoch);
    add_outcome(object, "best_", *result.best);
    add_outcome(object, "last_", result.last);
  }
  object.add(result.items + "_per_second", result.items_per_second).add("seconds", result.seconds);
  result.placement.add_to(object);
  return to_string(object.add("ranks", result.ranks));
}

}  // namespace lmc
