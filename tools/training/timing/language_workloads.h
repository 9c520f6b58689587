#pragma once

#include <memory>
#include <string>

#include "tools/training/decoding/scorer.h"
#include "tools/training/timing/workload.h"

namespace lmc {

/// A language model's entry point, called as `train`, `eval` or `predict` does, on random tokens.
std::unique_ptr<Workload> token_workload(Session& session, const std::string& entry, int64_t vocab);

/// Scoring all the lines of a text, from their ids on the host to their scores on the host.
std::unique_ptr<Workload> score_workload(Session& session, const Lines& lines);

}  // namespace lmc
