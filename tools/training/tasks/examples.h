// What the tasks share whose data is a list of separate examples.
#pragma once

#include <array>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "tools/training/tasks/task.h"

namespace lmc {

/// The examples of one file that are numbered from `begin` up to `end`.
template <class File>
struct Part {
  int64_t size() const { return end - begin; }

  std::shared_ptr<File> file;
  std::filesystem::path path;
  int64_t begin = 0;
  int64_t end = 0;
};

template <class File>
Part<File> whole_file(File content, const std::filesystem::path& path) {
  const int64_t size = content.size();
  return {std::make_shared<File>(std::move(content)), path, 0, size};
}

/// Where a split starts and ends among the examples of a single --data file.
std::array<int64_t, 2> share_of_file(const RunFlags& flags, Split split, int64_t examples);

/// The training, validation and test data, in that order. `read` gets each file's path once.
template <class File, class Reader>
std::array<Part<File>, 3> read_parts(const RunFlags& flags, const Reader& read) {
  std::array<Part<File>, 3> parts;
  Part<File> single;
  for (const Split split : {Split::kTrain, Split::kValid, Split::kTest}) {
    const std::filesystem::path path = data_file(flags, split);
    Part<File>& part = parts.at(static_cast<size_t>(split));
    if (!is_share_of_file(flags, split)) {
      part = whole_file(read(path), path);
      continue;
    }
    if (!single.file) single = whole_file(read(path), path);
    const auto [begin, end] = share_of_file(flags, split, single.size());
    part = {single.file, path, begin, end};
  }
  return parts;
}

/// The numbers from `begin` up to `end`, in an order that `key` decides on every machine alike.
std::vector<int64_t> shuffled(int64_t begin, int64_t end, uint64_t key);

/// Calls `run` with the numbers from `begin` up to `end`, `batch` at a time, and with how many of
/// them are new: the last batch is filled up with its last example.
void for_each_batch(int64_t begin, int64_t end, int64_t batch,
                    const std::function<void(std::span<const int64_t>, int64_t fresh)>& run);

/// Trains on the examples in a new order each epoch. The first ones fill up the last batch.
class ExampleTask : public Task {
 public:
  int64_t plan_epoch(const Session& session, uint64_t key) final;
  Batch write_batch(Session& session, int64_t index) final;

 protected:
  struct Examples {
    int64_t begin;
    int64_t end;
    int64_t batch;
  };

  virtual Examples training_examples() const = 0;
  virtual void write_examples(Session& session, std::span<const int64_t> examples) = 0;

 private:
  std::vector<int64_t> order_;
};

/// The file that `eval` or `predict` is to read: --text, or else the test data.
std::filesystem::path file_to_read(const RunFlags& flags, const std::string& text);

/// Throws UsageError if the flags name more than that file, and Error if ranks differ in it.
void require_one_file(const EvalFlags& flags, World& world);

/// Throws Error unless `lmrun train` has left the model its weights and this property.
void require_trained(const Model& model, const std::string& property);

/// What `eval` prints.
void print_figures(const Figures& figures, int64_t examples, const World& world, bool json);

}  // namespace lmc
