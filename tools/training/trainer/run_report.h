// A run's figures, for people and for programs.
#pragma once

#include <string>

#include "tools/common/json.h"
#include "tools/training/checkpoints/run_state.h"

namespace lmc {

/// For metrics.jsonl.
std::string metrics_line(const EpochRecord& record, const Task& task);
/// "lr 1  train perplexity 203.1  valid 185.2  81000 words/s"
std::string log_line(const EpochRecord& record, const Task& task);

/// An SVG with a panel for each figure, over the epochs. `stop` is a last, unfinished epoch.
std::string draw_curves(const RunState& state, const Task& task, const EpochRecord* stop);

}  // namespace lmc
