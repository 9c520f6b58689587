#include "tools/compiling/model/unused_options.h"

#include <algorithm>
#include <array>

#include "tools/common/failures.h"
#include "tools/compiling/model/model_kind.h"

namespace lmc {
namespace {

bool lies_within(const std::filesystem::path& file, const std::filesystem::path& folder) {
  const auto way = absolute(file).lexically_normal().lexically_relative(absolute(folder));
  return !way.empty() && *way.begin() != "..";
}

}  // namespace

void refuse_unused(const CompileFlags& flags, OptionNames options, std::string_view reason) {
  for (const char* option : options) {
    if (flags.given.contains(option)) throw UsageError("{} has no effect: {}", option, reason);
  }
}

void refuse_unused_text_options(const Model& model, const CompileFlags& flags) {
  if (!model.has_dimension("vocab")) {
    refuse_unused(flags, {"--vocab", "--max-vocab", "--min-count", "--lowercase", "--blank-lines"},
                  strf("{} reads no text, as it has no dimension 'vocab'", model.path));
  }
  ModelKind::of(model).refuse_options(flags);
  if (model.vocabulary && (flags.max_vocab || flags.min_count)) {
    throw Error("--max-vocab and --min-count shape a new vocabulary, but the model has one: {}",
                model.vocabulary_origin);
  }
}

void refuse_unused_splits(const CompileFlags& flags) {
  if (flags.valid.empty() || flags.test.empty()) return;
  refuse_unused(flags, {"--split"}, "--valid and --test leave the whole file to training");
  // A resumed run looks for such a file wherever --data has moved.
  const auto is_in_data = [&](const std::string& file) { return lies_within(file, flags.data); };
  if (flags.train.empty() || flags.data.empty() ||
      std::ranges::any_of(std::array{flags.train, flags.valid, flags.test}, is_in_data)) {
    return;
  }
  refuse_unused(flags, {"--data"}, "--train, --valid and --test name all of the data");
}

bool learns_vocabulary(const Model& model, const CompileFlags& flags) {
  return !model.vocabulary && model.has_dimension("vocab") &&
         !(flags.data.empty() && flags.train.empty());
}

void refuse_unused_data(const Model& model, const CompileFlags& flags, OptionNames others) {
  if (!learns_vocabulary(model, flags)) {
    const std::string reason = strf("here it only serves to make a vocabulary, and {}",
                                    model.vocabulary ? "the model has one"
                                    : model.has_dimension("vocab")
                                        ? "neither --data nor --train names a text to make it of"
                                        : "the model takes none");
    refuse_unused(flags, {"--data", "--train", "--valid", "--test", "--split"}, reason);
    return refuse_unused(flags, others, reason);
  }
  if (!flags.train.empty()) {
    refuse_unused(flags, {"--data", "--split"}, "the vocabulary is that of --train");
  }
  // In a single file, the share of a split that is named goes to training.
  if (!is_share_of_file(flags, Split::kTrain)) {
    refuse_unused(flags, {"--valid", "--test"}, "the vocabulary is that of the training text");
  }
}

void refuse_second_source(const CompileFlags& flags) {
  refuse_unused(flags, {"--train", "--valid", "--max-vocab", "--min-count"},
                "this command reads no data to train or validate on");
  if (flags.given.contains("--text")) {
    refuse_unused(flags, {"--test", "--data", "--split"}, "--text names the file to read");
  }
  if (flags.given.contains("--prompt")) {
    refuse_unused(flags, {"--test", "--data", "--split"}, "--prompt gives the text to read");
  }
  if (!flags.test.empty()) {
    refuse_unused(flags, {"--data", "--split"}, "--test names the file to read");
  }
}

}  // namespace lmc
