#include "models/decoding.h"

#include <cstdint>

#include "compiler/builder/layers.h"
#include "compiler/builder/sampling.h"

namespace lmc::models {
namespace {

// A longer window spreads the cost of a call, but on average half of the last one is wasted.
constexpr int64_t kUsualScoreSteps = 8;
constexpr int64_t kUsualScoreBatch = 64;
/// Results wait on the device for this many calls, so that the host seldom has to.
constexpr int64_t kCallsKept = 16;
constexpr int64_t kUsualBeams = 8;

void record_score(EntryPoint& entry, const Dim& steps, const Dim& batch,
                  const RecordLogits& logits) {
  const Value tokens = entry.input("score.tokens", {DType::kI32, {steps + 1, batch}});
  const Value starts = entry.input("score.starts", {DType::kBool, {steps, batch}});
  const Value scores = logits(entry, "score", slice(tokens, 0, 0, steps), {.resets = starts});
  const Value losses = softmax_cross_entropy(scores, slice(tokens, 0, 1, steps));

  // By row, so that the host finds a line's losses side by side.
  const Value calls = entry.state("score.calls", {DType::kI32});
  const Value kept = entry.state("score.losses", {DType::kF32, {batch, kCallsKept, steps}});
  const Value is_due = equal(iota({DType::kI32, kept.shape()}, 1), calls);
  entry.update(kept, select(is_due, reshape(transpose(losses), {batch, 1, steps}), kept));
  entry.update(calls, calls + 1);
}

void record_beam(EntryPoint& entry, const Dim& beams, const RecordLogits& logits) {
  const Value tokens = entry.input("beam.tokens", {DType::kI32, {1, beams}});
  const Value parents = entry.input("beam.parents", {DType::kI32, {beams}});
  const auto from_parents = [&](Value state) { return gather(state, parents); };
  const Value scores = logits(entry, "beam", tokens, {.resume = from_parents});
  entry.output("beam.log_probabilities", log_softmax(scores));
}

// Its input and its output are predict's, so neither leaves the device between two tokens.
void record_sample(EntryPoint& entry, const Dim& vocab) {
  const Value probabilities = entry.input("predict.probabilities", {DType::kF32, {vocab}});
  const Value temperature = entry.input("sample.temperature", {DType::kF32});
  const Value top_k = entry.input("sample.top_k", {DType::kI32});
  const Value top_p = entry.input("sample.top_p", {DType::kF32});

  const Value logits = log(maximum(probabilities, 0));
  const Value token = sample(entry, logits, temperature, top_k, top_p);
  entry.output("predict.token", reshape(token, {1, 1}));
  entry.output("sample.log_probability", pick(logits, token));
}

}  // namespace

void record_decoding(Builder& model, const Dim& vocab, const RecordLogits& logits) {
  const Dim steps = model.dimension("score_steps", kUsualScoreSteps);
  const Dim batch = model.dimension("score_batch", kUsualScoreBatch);
  const Dim beams = model.dimension("beams", kUsualBeams);
  model.entry_point("score", [&](EntryPoint& entry) { record_score(entry, steps, batch, logits); });
  model.entry_point("beam", [&](EntryPoint& entry) { record_beam(entry, beams, logits); });
  model.entry_point("sample", [&](EntryPoint& entry) { record_sample(entry, vocab); });
}

}  // namespace lmc::models
