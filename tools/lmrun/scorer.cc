#include "tools/lmrun/scorer.h"

#include <algorithm>
#include <numeric>

#include "runtime/core/dtype.h"
#include "support/bytes.h"
#include "support/error.h"
#include "tools/common/compile_model.h"
#include "tools/lmrun/ranks/launch.h"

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
  constexpr int64_t kMostLogits = 1 << 26;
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
      calls_kept_(losses_.shape[0]) {
  if (tokens_.rank != 2 || steps_ < 1 || losses_.rank != 3 || losses_.shape[1] != steps_ ||
      losses_.shape[2] != batch_) {
    throw Error(
        "'score.tokens' must be [steps + 1, batch], and 'score.losses' [calls, steps, batch]");
  }
  window_.resize((steps_ + 1) * batch_);
  bytes_.resize(losses_.bytes);
}

std::vector<double> Scorer::score(const Lines& lines) {
  world().require_same(bytes_of(lines.ids()), "way of reading text");
  std::vector<Cursor> waiting = shortest_first(lines);

  // The device idles from a fetch until the next call, so all other work comes before the fetch,
  // even making room for the results.
  std::vector<double> results;
  const auto catch_up = [&] {
    results.resize(lines.ids().size() - 1);
    distribute(results);
    fetch();
  };
  std::vector<Cursor> rows(batch_);
  std::vector<uint8_t> starts(batch_);
  const auto is_busy = [](const Cursor& row) { return row.next < row.end; };
  while (!waiting.empty() || std::ranges::any_of(rows, is_busy)) {
    for (int64_t row = 0; row < batch_; ++row) {
      starts[row] = is_busy(rows[row]) ? 0 : 1;
      if (is_busy(rows[row]) || waiting.empty()) continue;
      rows[row] = waiting.back();
      waiting.pop_back();
    }
    if (std::ssize(unfetched_) == calls_kept_ * batch_) catch_up();
    call(rows, starts, lines);
    for (Cursor& row : rows) row.next = std::min(row.next + steps_, row.end);
  }
  catch_up();
  distribute(results);
  world().sum(results, "the scoring");
  return results;
}

// This rank's lines. The device waits for them, so they get a counting sort.
std::vector<Scorer::Cursor> Scorer::shortest_first(const Lines& lines) {
  std::vector<Cursor> own;
  std::vector<size_t> places;  // for each length
  for (int64_t line = world().self().rank; line < lines.size(); line += world().self().ranks) {
    const size_t length = own.emplace_back(Cursor{lines.begin(line), lines.end(line)}).length();
    if (length >= places.size()) places.resize(length + 1);
    ++places[length];
  }
  std::exclusive_scan(places.begin(), places.end(), places.begin(), size_t{0});
  std::vector<Cursor> sorted(own.size());
  for (const Cursor& line : own) sorted[places[line.length()]++] = line;
  return sorted;
}

void Scorer::call(std::span<const Cursor> rows, const std::vector<uint8_t>& starts,
                  const Lines& lines) {
  for (int64_t step = 0; step <= steps_; ++step) {
    for (int64_t row = 0; row < batch_; ++row) {
      window_[step * batch_ + row] = lines.ids()[std::min(rows[row].next + step, rows[row].end)];
    }
  }
  if (unfetched_.empty()) session_.reset_state("score.calls");
  session_.write_tokens(tokens_, window_.data());
  const lmc_view flags{.data = starts.data(),
                       .memory = LMC_HOST,
                       .dtype = LMC_BOOL,
                       .rank = 2,
                       .shape = {batch_, 1},
                       .byte_strides = {1, 1}};
  check(lmc_write(session_.instance(), "score.starts", &flags));
  session_.run("score");
  unfetched_.insert(unfetched_.end(), rows.begin(), rows.end());
}

void Scorer::fetch() {
  session_.read(losses_.name, bytes_.data());
  fetched_.assign(unfetched_.begin(), unfetched_.end());
  unfetched_.clear();
}

void Scorer::distribute(std::vector<double>& results) {
  numbers_.resize(fetched_.size() * steps_);
  runtime::convert(bytes_.data(), losses_.dtype, numbers_.data(), LMC_F64, std::ssize(numbers_));
  for (int64_t i = 0; i < std::ssize(fetched_); ++i) {
    const auto [next, end] = fetched_[i];
    const int64_t first = i / batch_ * steps_ * batch_ + i % batch_;
    for (int64_t step = 0; step < std::min(steps_, end - next); ++step) {
      results[next + step] = -numbers_[first + step * batch_];
    }
  }
  fetched_.clear();
}

}  // namespace lmc
