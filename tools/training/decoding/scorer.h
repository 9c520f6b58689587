#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "runtime/text/vocabulary.h"
#include "tools/training/session/session.h"

namespace lmc {

/// Lines as one stream of ids, where the <eos> that closes a line also opens the next.
class Lines {
 public:
  explicit Lines(const Vocabulary& vocabulary);

  /// Returns how many of its tokens are unknown.
  int64_t add(const Tokens& line);

  int64_t size() const { return std::ssize(openings_) - 1; }
  const std::vector<int32_t>& ids() const { return ids_; }
  /// The place of a line's opening <eos>. Each id from there to `end(line)` predicts the next.
  int64_t begin(int64_t line) const { return openings_[line]; }
  int64_t end(int64_t line) const { return openings_[line + 1]; }

 private:
  const Vocabulary& vocabulary_;
  std::vector<int32_t> ids_;
  std::vector<int64_t> openings_{0};
};

/// Unless --dim says otherwise, gives a model that will be compiled for a GPU a batch to fill it.
void widen_scoring_for_gpu(Model& model, const RunFlags& flags);

/// Runs the entry point `score`. Each row of its window works through one line, and at the next
/// step takes the longest that is left, so that all rows end at about the same time.
class Scorer {
 public:
  explicit Scorer(Session& session);

  /// Element i is the log-probability of `lines.ids()[i + 1]`.
  std::vector<double> score(const Lines& lines);

 private:
  /// Places in the ids that a row has still to read.
  struct Cursor {
    int64_t next = 0;
    int64_t end = 0;

    int64_t length() const { return end - next; }
  };

  /// Neighbouring losses of one line.
  struct Run {
    int64_t first_loss;
    int64_t first_result;
    int64_t length;
  };

  std::vector<Cursor> shortest_first(const Lines& lines) const;
  void fill_window(std::span<const int32_t> ids);
  void call();
  void fetch();
  void distribute(std::vector<double>& results);

  Session& session_;
  const lmc_tensor_info& tokens_;
  const lmc_tensor_info& losses_;
  int64_t steps_;
  int64_t batch_;
  int64_t calls_kept_;
  std::vector<Cursor> waiting_;
  std::vector<Cursor> rows_;
  std::vector<int32_t> window_;
  std::vector<uint8_t> starts_;
  int64_t calls_ = 0;  // since the last fetch
  // The losses that are still on the device, and those that are in `bytes_`.
  std::vector<Run> unfetched_;
  std::vector<Run> fetched_;
  std::string bytes_;
};

}  // namespace lmc
