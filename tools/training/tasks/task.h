// What differs from one kind of model to another. The loop, the schedule and checkpoints do not.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "tools/training/session/session.h"

namespace lmc {

struct Figure {
  std::string name;
  double value = 0;
};

/// "loss" comes first, and then what people would rather read, such as "perplexity".
using Figures = std::vector<Figure>;

/// Whether the figure is what no model at all would reach, such as "baseline_accuracy".
inline bool is_baseline(std::string_view figure) { return figure.starts_with("baseline_"); }

/// One split of the data, as a run read it.
struct DataSource {
  std::string name;
  uint64_t checksum = 0;  ///< of the numbers, so that it does not matter how the file was saved
};

/// A model's data, and how it is fed and judged.
class Task {
 public:
  struct Batch {
    int64_t items = 0;
    double rate_scale = 1;  ///< multiplies the learning rate
  };

  virtual ~Task() = default;

  /// The entry points that `measure` runs.
  virtual Entries entries() const = 0;
  /// "8000 tokens, with a vocabulary of 20"
  virtual std::string describe_data() const = 0;
  virtual DataSource source(Split split) const = 0;
  /// What a batch holds, in the plural.
  virtual std::string_view items() const { return "examples"; }
  virtual Figures describe_loss(double loss) const { return {{"loss", loss}}; }

  /// Decides an epoch's batches, from `key` alone so that a run can resume. Returns how many.
  virtual int64_t plan_epoch(const Session& session, uint64_t key) = 0;
  /// Writes the inputs of `train_step`, but for the learning rate.
  virtual Batch write_batch(Session& session, int64_t index) = 0;
  /// On the validation or the test data. It changes nothing that training depends on.
  virtual Figures measure(Session& session, Split split) = 0;
  /// Warns if these figures, which the run ends with, are a poor result.
  virtual void judge(const Figures& /*valid*/, const Figures& /*test*/) const {}
};

/// "perplexity 114.52": all but a loss that has a better form.
std::string to_text(const Figures& figures);

/// As "valid_loss", "valid_perplexity" and so on, for the prefix "valid_".
void add_figures(JsonObject& object, const std::string& prefix, const Figures& figures);

}  // namespace lmc
