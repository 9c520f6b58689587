#include "tools/training/decoding/scorer.h"

#include <algorithm>
#include <cstring>
#include <numeric>

#include "support/bytes.h"
#include "support/error.h"
#include "tools/compiling/plan/compile_model.h"

namespace lmc {

Lines::Lines(const Vocabulary& vocabulary)
    : vocabulary_(vocabulary), ids_{vocabulary.id(kEndOfLine)} {}

int64_t Lines::add(const Tokens& line) {
  const EncodedText encoded = vocabulary_.encode(line);
  ids_.insert(ids_.end(), encoded.ids.begin(), encoded.ids.end());
  openings_.push_back(std::ssize(ids_));
  ids_.push_back(vocabulary_.id(kEndOfLine));
  return encoded.unknown;
}

void widen_scoring_for_gpu(Model& model, const RunFlags& flags) {
  constexpr int64_t kGpuBatch = 1024;
  constexpr int64_t kMostLogits = 1 << 27;
  if (!model.module || !model.module->dimensions.contains("score_batch")) return;
  if (flags.dimensions.contains("score_batch") || flags.scan == ScanStrategy::kPersistent ||
      !targets_gpu(flags))
    return;
  const int64_t most = kMostLogits / model.dimension("vocab") / model.dimension("score_steps");
  int64_t& batch = model.module->dimensions.at("score_batch");
  while (2 * batch <= std::min(kGpuBatch, most)) batch *= 2;
}

Scorer::Scorer(Session& session)
    : session_(session),
      tokens_(session.tensor("score.tokens")),
      losses_(session.tensor("score.losses")),
      steps_(tokens_.shape[0] - 1),
      batch_(tokens_.shape[1]),
      calls_kept_(losses_.shape[1]) {
  const lmc_tensor_info& starts = session.tensor("score.starts");
  if (tokens_.rank != 2 || steps_ < 1 || starts.rank != 2 || starts.shape[0] != steps_ ||
      starts.shape[1] != batch_ || losses_.rank != 3 || losses_.shape[0] != batch_ ||
      calls_kept_ < 1 || losses_.shape[2] != steps_ ||
      (losses_.dtype != LMC_F32 && losses_.dtype != LMC_F64)) {
    throw Error(
        "'score.tokens' must be [steps + 1, batch], 'score.starts' [steps, batch], and "
        "'score.losses' floats [batch, calls, steps]\n"
        "  to fix: record the model again with record_decoding or `lmc new`, and give it the same "
        "--weights");
  }
  window_.resize((steps_ + 1) * batch_);
  starts_.resize(steps_ * batch_);
  bytes_.resize(losses_.bytes);
}

std::vector<double> Scorer::score(const Lines& lines) {
  session_.world().require_same(bytes_of(lines.ids()), "way of reading text");
  waiting_ = shortest_first(lines);
  rows_.assign(batch_, {});

  // The device idles from a fetch until the next call, so all other work comes before the fetch,
  // even making room for the results.
  std::vector<double> results;
  const auto catch_up = [&] {
    results.resize(lines.ids().size() - 1);
    distribute(results);
    fetch();
  };
  while (!waiting_.empty() || std::ranges::any_of(rows_, &Cursor::length)) {
    if (calls_ == calls_kept_) catch_up();
    fill_window(lines.ids());
    call();
  }
  catch_up();
  distribute(results);
  session_.world().sum(results, "the scoring");
  return results;
}

// This rank's lines. The device waits for them, so they get a counting sort.
std::vector<Scorer::Cursor> Scorer::shortest_first(const Lines& lines) const {
  const Shard& self = session_.world().self();
  std::vector<Cursor> own;
  std::vector<size_t> places;  // for each length
  for (int64_t line = self.rank; line < lines.size(); line += self.ranks) {
    const size_t length = own.emplace_back(Cursor{lines.begin(line), lines.end(line)}).length();
    if (length >= places.size()) places.resize(length + 1);
    ++places[length];
  }
  std::exclusive_scan(places.begin(), places.end(), places.begin(), size_t{0});
  std::vector<Cursor> sorted(own.size());
  for (const Cursor& line : own) sorted[places[line.length()]++] = line;
  return sorted;
}

void Scorer::fill_window(std::span<const int32_t> ids) {
  const int64_t kept_steps = calls_kept_ * steps_;
  for (int64_t row = 0; row < batch_; ++row) window_[row] = ids[rows_[row].next];
  for (int64_t step = 0; step < steps_; ++step) {
    const int64_t place = calls_ * steps_ + step;
    for (int64_t row = 0; row < batch_; ++row) {
      Cursor& cursor = rows_[row];
      const bool starts = cursor.length() == 0;
      if (starts && !waiting_.empty()) {
        cursor = waiting_.back();
        waiting_.pop_back();
      }
      if (starts || place == 0) {
        const int64_t length = std::min(cursor.length(), kept_steps - place);
        if (length > 0) unfetched_.push_back({row * kept_steps + place, cursor.next, length});
      }
      // One line's last target is the next one's first input, <eos>. An idle row stays on it.
      cursor.next = std::min(cursor.next + 1, cursor.end);
      window_[(step + 1) * batch_ + row] = ids[cursor.next];
      starts_[step * batch_ + row] = starts;
    }
  }
}

void Scorer::call() {
  if (calls_++ == 0) session_.reset_state("score.calls");
  session_.write_tokens(tokens_, window_.data());
  const lmc_view starts{.data = starts_.data(),
                        .memory = LMC_HOST,
                        .dtype = LMC_BOOL,
                        .rank = 2,
                        .shape = {steps_, batch_},
                        .byte_strides = {batch_, 1}};
  check(lmc_write(session_.instance(), "score.starts", &starts));
  session_.run("score");
}

void Scorer::fetch() {
  session_.read(losses_.name, bytes_.data());
  fetched_.swap(unfetched_);
  calls_ = 0;
}

void Scorer::distribute(std::vector<double>& results) {
  const auto negate = [&]<class Loss>(Loss loss) {
    for (const Run& run : fetched_) {
      for (int64_t i = 0; i < run.length; ++i) {
        std::memcpy(&loss, &bytes_[(run.first_loss + i) * sizeof loss], sizeof loss);
        results[run.first_result + i] = -loss;
      }
    }
  };
  losses_.dtype == LMC_F64 ? negate(double{}) : negate(float{});
  fetched_.clear();
}

}  // namespace lmc
