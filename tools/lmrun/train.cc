#include "tools/training/trainer/train.h"

#include "tools/common/console.h"
#include "tools/lmrun/commands.h"

namespace lmc {

void train_and_report(const TrainFlags& flags, Caller& caller) {
  const RunResult result = train(flags, caller);
  print_result(flags.json ? to_json(result) : to_text(result));
}

}  // namespace lmc
