#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "compiler/ir/module.h"
#include "runtime/core/safetensors.h"
#include "runtime/text/vocabulary.h"
#include "tools/common/handles.h"
#include "tools/compiling/model/data_texts.h"
#include "tools/compiling/model/flags.h"

namespace lmc {

// The files of a model folder.
inline constexpr std::string_view kModelFile = "model.fbs";
inline constexpr std::string_view kWeightsFile = "weights.safetensors";
inline constexpr std::string_view kVocabularyFile = "vocab.txt";
// Those that a training run adds.
inline constexpr std::string_view kCheckpointFile = "checkpoint.safetensors";
inline constexpr std::string_view kBestFile = "best.safetensors";
inline constexpr std::string_view kBestEpochFile = "best-epoch.safetensors";
inline constexpr std::string_view kMetricsFile = "metrics.jsonl";
inline constexpr std::string_view kCurvesFile = "curves.svg";
// The folders within it of a run that is to replace its model, and of one that failed to.
inline constexpr std::string_view kUnfinishedFolder = "overwrite-unfinished";
inline constexpr std::string_view kDivergedFolder = "overwrite-diverged";

/// MODEL from a command line (a model file, text IR, a model folder or a plan), with what
/// --weights and --vocab add to it. A folder's weights are its best by validation, if it has those.
struct Model {
  std::filesystem::path path;    ///< the file itself, not its folder
  std::optional<Module> module;  ///< or else `plan`, beside which training keeps its module
  PlanHandle plan;
  std::filesystem::path weights;  ///< empty if there are none, or if only the plan has any
  std::optional<Vocabulary> vocabulary;
  std::string vocabulary_origin;              ///< names it in messages
  std::vector<std::filesystem::path> inputs;  ///< every file that it was made from

  /// Throws Error for an option that is of no use to such a model.
  static Model open(const CompileFlags& flags);

  bool has_weights() const;
  /// The tensors of its weights file, which has this content, under the module's names.
  std::vector<runtime::StoredTensor> parse_weights(std::string_view content) const;
  std::optional<std::string> property(const std::string& key) const;
  bool has_dimension(const std::string& name) const;
  /// Throws Error if the model has no such dimension.
  int64_t dimension(const std::string& name) const;
  Tokenizer tokenizer(const CompileFlags& flags) const;

  /// Unless there is a vocabulary already, makes it from this text, within the flags' limits.
  void learn_vocabulary(const Passage& text, const CompileFlags& flags);
  /// The same from the training text, if the flags name one.
  void learn_vocabulary(const CompileFlags& flags);
  /// Throws Error, with the cure, if there is a vocabulary and `vocab` is not its size.
  void check_vocabulary_size() const;
  /// Throws Error if writing `what` to `output` would replace an input.
  void require_spared(const std::filesystem::path& output, std::string_view what) const;
};

/// Notes in the model how the flags ask for text to be read, so that later commands do the same.
void keep_tokenization(Module& module, const CompileFlags& flags);

}  // namespace lmc
