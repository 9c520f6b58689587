// lmrun's subcommands, but for those in tools/training/tasks/task_kinds.h. Each prints its results.
#pragma once

#include "tools/training/session/caller.h"
#include "tools/training/session/flags.h"

namespace lmc {

void train_and_report(const TrainFlags& flags, Caller& caller);
void score(const ScoreFlags& flags, Caller& caller);
void generate(const GenerateFlags& flags, Caller& caller);
void call(const CallFlags& flags, Caller& caller);
void bench(const BenchFlags& flags, Caller& caller);

}  // namespace lmc
