#include "tools/compiling/model/model.h"

#include <array>
#include <fstream>

#include "compiler/formats/model_file.h"
#include "runtime/core/stored_parameters.h"
#include "runtime/text/text_file.h"
#include "schema/envelope.h"
#include "support/error.h"
#include "support/files.h"
#include "tools/common/console.h"
#include "tools/compiling/model/folder_weights.h"
#include "tools/compiling/model/imported_model.h"
#include "tools/compiling/model/unused_options.h"
#include "tools/compiling/model/validation.h"

namespace lmc {
namespace {

namespace fs = std::filesystem;

/// The file that a flag names, else the folder's own if it has one, else an empty path.
fs::path choose_part(const std::string& flag, const fs::path& folder, std::string_view name) {
  if (!flag.empty() || folder.empty()) return flag;
  std::error_code absent;
  return exists(symlink_status(folder / name, absent)) ? folder / name : fs::path();
}

void note_unfinished_run(const fs::path& folder) {
  if (std::error_code absent; !exists(folder / kUnfinishedFolder / kCheckpointFile, absent)) return;
  print_note(strf("{} has its earlier model: the run that overwrites it has not ended", folder));
}

/// False for a pipe, which can be read only once.
bool starts_as_plan(const fs::path& path) {
  if (std::error_code absent; !is_regular_file(path, absent)) return false;
  std::array<char, 64> head{};
  std::ifstream(path, std::ios::binary).read(head.data(), head.size());
  return identify({head.data(), head.size()}) == FileKind::kPlan;
}

/// The runtime reads the file itself, which saves a copy of the weights.
PlanHandle open_plan(const fs::path& path) {
  lmc_plan* plan = nullptr;
  check(lmc_plan_load(path.c_str(), &plan));
  return PlanHandle(plan);
}

}  // namespace

Model Model::open(const CompileFlags& flags) {
  std::error_code absent;
  const bool is_folder = !flags.model_content && fs::is_directory(flags.model, absent);
  const fs::path folder = is_folder ? flags.model : "";
  Model model{.path = folder.empty() ? fs::path(flags.model) : folder / kModelFile,
              .weights = flags.weights.empty() && !folder.empty() ? weights_in(folder)
                                                                  : fs::path(flags.weights)};
  if (!folder.empty() && !exists(model.path, absent)) {
    throw Error("{} is not a model folder: it has no {}", folder, kModelFile);
  }
  if (!folder.empty()) note_unfinished_run(folder);
  if (!flags.model_content && starts_as_plan(model.path)) {
    model.plan = open_plan(model.path);
  } else if (const std::string bytes =
                 flags.model_content ? *flags.model_content : read_file(model.path);
             identify(bytes) == FileKind::kPlan) {
    model.plan = load_plan(bytes, model.path);
  } else {
    model.module = read_module(bytes, model.path.string());
    remove_dropout_from_validation(*model.module);
    mark_if_imported(*model.module);
  }
  model.inputs = {model.path, model.weights};
  if (!folder.empty())
    model.inputs.insert(model.inputs.end(), {folder / kWeightsFile, folder / kBestFile});

  size_t size = 0;
  if (const fs::path file = choose_part(flags.vocab, folder, kVocabularyFile); !file.empty()) {
    model.inputs.push_back(file);
    model.vocabulary_origin = file;
    model.vocabulary = Vocabulary::parse(read_text(file), model.vocabulary_origin);
  } else if (const char* text =
                 model.plan ? lmc_plan_vocabulary(model.plan.get(), &size) : nullptr) {
    model.vocabulary_origin = strf("the vocabulary in {}", model.path);
    model.vocabulary = Vocabulary::parse(decode_text({text, size}, model.vocabulary_origin),
                                         model.vocabulary_origin);
  }
  refuse_unused_text_options(model, flags);
  return model;
}

bool Model::has_weights() const {
  size_t size = 0;
  return !weights.empty() || (plan && lmc_plan_weights(plan.get(), &size) != nullptr);
}

std::vector<runtime::StoredTensor> Model::parse_weights(std::string_view content) const {
  std::vector<std::string> parameters;
  for (const Global& global : module->globals) {
    if (global.kind == Global::Kind::kParameter) parameters.push_back(global.name);
  }
  return runtime::read_parameters(content, weights.string(), parameters);
}

std::optional<std::string> Model::property(const std::string& key) const {
  if (module && module->properties.contains(key)) return module->properties.at(key);
  const char* value = plan ? lmc_plan_property(plan.get(), key.c_str()) : nullptr;
  return value != nullptr ? std::optional<std::string>(value) : std::nullopt;
}

bool Model::has_dimension(const std::string& name) const {
  return (module && module->dimensions.contains(name)) ||
         (plan && lmc_plan_dimension(plan.get(), name.c_str()) >= 0);
}

int64_t Model::dimension(const std::string& name) const {
  if (!has_dimension(name)) throw Error("{} has no dimension '{}'", path, name);
  if (module && module->dimensions.contains(name)) return module->dimensions.at(name);
  return lmc_plan_dimension(plan.get(), name.c_str());
}

Tokenizer Model::tokenizer(const CompileFlags& flags) const {
  Tokenizer rules = Tokenizer::of_model([this](const std::string& key) { return property(key); });
  if (!flags.blank_lines.empty()) rules.keep_blank_lines = flags.blank_lines == "eos";
  rules.lowercase |= flags.lowercase;
  return rules;
}

void Model::learn_vocabulary(const Passage& text, const CompileFlags& flags) {
  if (text.size() == 0) throw Error("{} has no text to train on", text.name);
  if (vocabulary) return;
  inputs.push_back(data_file(flags, Split::kTrain));
  vocabulary = Vocabulary::within({flags.max_vocab, flags.min_count}, text.count_tokens());
  vocabulary_origin = strf("the vocabulary of {}", text.name);
  if (flags.min_count && vocabulary->size() == Vocabulary::of({}).size()) {
    throw Error("no token occurs {} times in {}: lower --min-count", *flags.min_count, text.name);
  }
}

void Model::learn_vocabulary(const CompileFlags& flags) {
  if (vocabulary) return;
  if (flags.data.empty() && flags.train.empty() && !flags.max_vocab && !flags.min_count) return;
  learn_vocabulary(DataTexts(flags, tokenizer(flags)).read(Split::kTrain), flags);
}

void Model::check_vocabulary_size() const {
  if (!vocabulary) return;
  const int64_t vocab = dimension("vocab");
  if (vocabulary->size() == vocab) return;
  const std::string found = strf("{} has {} tokens", vocabulary_origin, vocabulary->size());
  if (!plan) throw Error("--dim vocab={} was given, but {}", vocab, found);
  throw Error(
      "{} was compiled for a vocabulary of {}, but {}\n"
      "  to fix: compile it again with `lmc compile MODEL --data DIR` or `--dim vocab={}`,\n"
      "          or give lmrun the model file, which it compiles to suit",
      path, vocab, found, vocabulary->size());
}

void Model::require_spared(const fs::path& output, std::string_view what) const {
  std::error_code absent;
  for (const fs::path& input : inputs) {
    if (!equivalent(output, input, absent)) continue;
    throw Error("{} would replace its own input {}: give another name with -o", what, input);
  }
}

void keep_tokenization(Module& module, const CompileFlags& flags) {
  if (!flags.blank_lines.empty()) module.properties["blank_lines"] = flags.blank_lines;
  if (flags.lowercase) module.properties["lowercase"] = "true";
}

}  // namespace lmc
