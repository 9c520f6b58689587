#include "tools/training/checkpoints/run_folder.h"

#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <charconv>
#include <chrono>
#include <cstring>
#include <fstream>
#include <utility>

#include "compiler/formats/model_file.h"
#include "support/error.h"
#include "support/files.h"
#include "tools/common/console.h"
#include "tools/compiling/model/folder_weights.h"
#include "tools/training/checkpoints/run_files.h"

namespace lmc {
namespace {

namespace fs = std::filesystem;

/// In the metadata of best weights that no checkpoint knows of.
constexpr const char* kLossKey = "valid_loss";

void write_weights(const fs::path& file, const Snapshot& weights, runtime::Metadata metadata = {}) {
  metadata.merge(mark_of_training());
  write_file(file, runtime::write_safetensors(weights.parameters(), metadata));
}

std::optional<double> noted_loss(const fs::path& weights) try {
  runtime::Metadata metadata;
  runtime::read_safetensors(content_of(weights), weights.string(), &metadata);
  const std::string& text = metadata[kLossKey];
  double loss = 0;
  const auto parsed = std::from_chars(text.data(), text.data() + text.size(), loss);
  return parsed.ec == std::errc() ? std::optional(loss) : std::nullopt;
} catch (const Error&) {
  return std::nullopt;  // Absent or damaged weights are not worth keeping.
}

}  // namespace

fs::path checkpoint_in(const fs::path& folder) {
  std::error_code absent;
  const fs::path unfinished = folder / kUnfinishedFolder / kCheckpointFile;
  return exists(unfinished, absent) ? unfinished : folder / kCheckpointFile;
}

RunFolder::RunFolder(fs::path path, bool may_have_files, World& world)
    : world_(world), path_(std::move(path)), files_(path_) {
  if (!world_.is_first()) return;
  if (std::error_code absent; exists(path_, absent) && !is_directory(path_)) {
    throw Error("--out {} is a file, not a folder", path_);
  }
  is_new_ = create_folder(path_);
  lock_.emplace(path_);
  if (!may_have_files && has_files(path_)) {
    const bool can_resume = exists(checkpoint_in(path_));
    throw Error("--out {} is not empty: choose another folder, or add --overwrite{}", path_,
                can_resume ? strf(", or go on with `lmrun train --resume {}`", path_) : "");
  }
  remove_drafts(path_);
  if (has_weights_to_lose(path_) || exists(checkpoint_in(path_))) files_ /= kUnfinishedFolder;
}

RunFolder::~RunFolder() {
  if (writing_.valid()) writing_.wait();
  if (overwrites()) rmdir(files_.c_str());
  lock_.reset();
  if (is_new_) rmdir(path_.c_str());
}

void RunFolder::resume() {
  resumes_ = has_checkpoint_ = true;
  if (!world_.is_first()) return;
  if (checkpoint_in(path_) != files_ / kCheckpointFile) files_ = path_;
  remove_drafts(files_);
  later_best_loss_ =
      noted_loss(files_ / (exists(files_ / kBestEpochFile) ? kBestEpochFile : kBestFile));
}

bool RunFolder::is_writing() {
  if (writing_.valid() && writing_.wait_for(std::chrono::seconds(0)) != std::future_status::ready) {
    return true;
  }
  wait();
  return false;
}

void RunFolder::wait() {
  if (writing_.valid()) writing_.get();
}

// The best weights go first, since the checkpoint counts on them. All else can be made from it.
void RunFolder::save(Content content) {
  const bool is_first = !std::exchange(is_claimed_, true);
  const bool is_unvalidated = content.state.history.empty() && !has_later_best();
  if (is_first && overwrites()) {
    print_note(strf("{} keeps its model until this run ends, which writes to {}", path_, files_));
  }
  start([=, this, content = std::move(content), best = std::move(waiting_best_)] {
    if (is_first && overwrites() && !resumes_) {
      remove_run(files_);
      mkdir(files_.c_str(), S_IRWXU);  // The files that it replaces may be private.
    }
    if (best) write_best(*best);
    write_file(files_ / kCheckpointFile,
               write_checkpoint(*content.setup, content.state, content.tensors->tensors()));
    has_checkpoint_ = true;
    if (is_first) write_first_files(content);
    write_weights(files_ / kWeightsFile, *content.weights);
    // Until an epoch is whole, a folder means its latest weights.
    if (is_unvalidated && exists(files_ / kBestFile)) write_best(*content.weights);
    write_file(files_ / kCurvesFile, content.curves);
    sync_folder(files_);
  });
}

void RunFolder::keep_best(const Session& session, double loss) {
  if (!world_.is_first() || (later_best_loss_ && *later_best_loss_ < loss)) return;
  later_best_loss_.reset();
  waiting_loss_ = loss;
  waiting_best_ = Snapshot::take(session, Snapshot::Part::kParameters, std::move(waiting_best_));
}

bool RunFolder::keep_best_of_stop(const Session& session, double loss, bool has_whole_epoch) {
  if (!world_.is_first() || (later_best_loss_ && *later_best_loss_ < loss)) return false;
  const bool displaces = has_whole_epoch || has_later_best();
  later_best_loss_.reset();
  start([this, displaces, weights = Snapshot::take(session, Snapshot::Part::kParameters)] {
    const fs::path best = files_ / kBestFile;
    if (displaces && exists(best)) {
      replace_file(files_ / kBestEpochFile, read_file(best), status(best).permissions());
    }
    write_weights(best, *weights);
    sync_folder(files_);
  });
  return true;
}

void RunFolder::finish() {
  if (overwrites()) {
    start([this] {
      move_run(files_, path_);
      remove_run(path_ / kDivergedFolder);
    });
  }
  wait();
  files_ = path_;
  world_.meet("writing the folder");
}

std::string RunFolder::abandon() {
  if (waiting_best_) {
    start([this, loss = waiting_loss_, best = std::move(waiting_best_)] {
      write_best(*best, {{kLossKey, strf("{}", loss)}});
      write_weights(files_ / kWeightsFile, *best);
      sync_folder(files_);
    });
  }
  wait();
  world_.meet("writing the folder");
  if (!is_claimed_) return strf("nothing in {} was changed", path_);
  const bool has_best = exists(files_ / kBestFile);
  if (!overwrites()) {
    return strf("{} has earlier weights, {}", path_,
                has_best ? "the best so far" : "which were never validated");
  }
  if (!has_best) {
    remove_run(files_);
    return strf("{} has its earlier model", path_);
  }
  const fs::path diverged = path_ / kDivergedFolder;
  remove_run(diverged);
  fs::rename(files_, diverged);
  return strf("{} has its earlier model, and {} this run's best weights", path_, diverged);
}

void RunFolder::add_metrics(const std::string& line) {
  if (!world_.is_first()) return;
  if (!std::exchange(has_metrics_, true)) wait();  // The first checkpoint replaces the file.
  const fs::path path = files_ / kMetricsFile;
  if (std::ofstream file(path, std::ios::app); !(file << line << '\n' << std::flush)) {
    throw failure_to_write(strf("cannot write {}: {}", path, std::strerror(errno)));
  }
}

void RunFolder::draw(std::string curves) {
  start([this, curves = std::move(curves)] { write_file(files_ / kCurvesFile, curves); });
}

void RunFolder::start(std::function<void()> job) {
  if (!world_.is_first()) return;
  wait();
  writing_ = std::async(std::launch::async, [this, job = std::move(job)] {
    try {
      job();
    } catch (const std::runtime_error& error) {
      throw failure_to_write(error.what());
    }
  });
}

Error RunFolder::failure_to_write(std::string_view cause) const {
  if (!has_checkpoint()) return Error("{}", cause);
  return Error(
      "{}\n  kept:   the last checkpoint\n  to fix: make room, and run `lmrun train --resume {}`",
      cause, path_);
}

void RunFolder::write_best(const Snapshot& weights, const runtime::Metadata& metadata) const {
  write_weights(files_ / kBestFile, weights, metadata);
  fs::remove(files_ / kBestEpochFile);
}

// What is there may be from later in this run, or from where it stopped.
void RunFolder::write_first_files(const Content& content) const {
  const RunSetup& setup = *content.setup;
  write_model_files(files_, write_model(read_module(setup.model, "the run's model")),
                    setup.vocabulary);
  write_file(files_ / kMetricsFile, content.metrics);
  if (const fs::path displaced = files_ / kBestEpochFile; resumes_ && exists(displaced)) {
    write_file(files_ / kBestFile, read_file(displaced));
  }
  fs::remove(files_ / kBestEpochFile);
}

}  // namespace lmc
