#pragma once

#include <atomic>
#include <filesystem>
#include <functional>
#include <future>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "support/error.h"
#include "tools/compiling/model/folder_lock.h"
#include "tools/compiling/model/model.h"
#include "tools/training/checkpoints/checkpoint.h"
#include "tools/training/checkpoints/snapshot.h"

namespace lmc {

/// The model folder that a training run writes, and that no other may use meanwhile.
///
/// A large model takes longer to write than an epoch takes to train. So tensors are copied to the
/// host and written in the background, and the best weights wait in memory for the next checkpoint.
/// A run that overwrites a model writes to a folder within, and takes the model's place only at its
/// end, so that it loses nothing if it diverges.
/// A write that fails throws Error from the next call that waits for it.
/// On any rank but the first, it touches no file.
class RunFolder {
 public:
  /// Creates the folder if need be. Throws Error if it has files, unless `may_have_files`.
  RunFolder(std::filesystem::path path, bool may_have_files, World& world);
  /// Removes a folder that it created, if nothing was written there.
  ~RunFolder();
  RunFolder(const RunFolder&) = delete;
  RunFolder& operator=(const RunFolder&) = delete;

  /// Says that the folder's files are this run's own, from before.
  void resume();
  /// Whether the best weights are from past the checkpoint, where the run diverged, and no epoch
  /// since has been as good.
  bool has_later_best() const { return later_best_loss_.has_value(); }

  const std::filesystem::path& path() const { return path_; }
  /// Whether this process has started to write a checkpoint.
  bool is_claimed() const { return is_claimed_; }
  /// Whether `--resume` would go on with this run.
  bool has_checkpoint() const { return has_checkpoint_; }
  bool is_writing();
  void wait();

  struct Content {
    std::shared_ptr<const RunSetup> setup;
    RunState state;
    std::shared_ptr<const Snapshot> tensors;
    std::shared_ptr<const Snapshot> weights;  ///< the same, unless they are averages
    std::string curves;
    std::string metrics;  ///< needed only the first time
  };
  /// Waits for the write before it, and starts this one.
  void save(Content content);
  /// Takes the session's parameters as the best so far, unless the folder has better ones.
  void keep_best(const Session& session, double loss);
  /// The same for the weights of a run that has saved within an epoch, and stops there. A resumed
  /// run takes them back, so that it ends as one that never stopped. Returns whether they are kept.
  bool keep_best_of_stop(const Session& session, double loss, bool has_whole_epoch);

  /// After the last `save`: waits for all writes, and replaces any earlier model, on every rank.
  void finish();
  /// The same after divergence, which leaves an earlier model in place. Says what is kept where.
  std::string abandon();

  void add_metrics(const std::string& line);
  /// Waits for the write before it, and starts this one.
  void draw(std::string curves);

 private:
  bool overwrites() const { return files_ != path_; }
  void start(std::function<void()> job);
  Error failure_to_write(std::string_view cause) const;
  void write_best(const Snapshot& weights, const runtime::Metadata& metadata = {}) const;
  void write_first_files(const Content& content) const;

  World& world_;
  std::filesystem::path path_;
  std::filesystem::path files_;  // `path_`, or the folder within it
  bool is_new_ = false;
  std::optional<FolderLock> lock_;
  bool resumes_ = false;
  bool is_claimed_ = false;
  std::atomic<bool> has_checkpoint_ = false;
  bool has_metrics_ = false;
  std::shared_ptr<Snapshot> waiting_best_;
  double waiting_loss_ = 0;
  std::optional<double> later_best_loss_;
  std::future<void> writing_;
};

/// The checkpoint of the folder's latest run, whether or not it exists.
std::filesystem::path checkpoint_in(const std::filesystem::path& folder);

}  // namespace lmc
