#include "tools/training/checkpoints/resume.h"

#include <string>
#include <string_view>
#include <utility>

#include "compiler/formats/model_file.h"
#include "compiler/formats/text.h"
#include "support/error.h"
#include "tools/compiling/model/model_kind.h"
#include "tools/compiling/model/validation.h"
#include "tools/compiling/plan/compile_model.h"
#include "tools/training/checkpoints/run_folder.h"

namespace lmc {
namespace {

namespace fs = std::filesystem;

template <class Field>
void prefer(Field& kept, const Field& given) {
  if (given != Field()) kept = given;
}

std::string_view device_of(std::string_view target) { return target.substr(0, target.find(':')); }

/// Where a file that the run named is, once --data has moved. Empty if --data is to supply it.
fs::path after_move(const fs::path& file, const fs::path& from, const fs::path& to) {
  if (from.empty()) return {};
  const fs::path within = file.lexically_relative(from);
  if (within.empty() || *within.begin() == "..") return file;
  return within == "." ? to : to / within;
}

PlanHandle open_plan_of(Module& module, const TrainFlags& flags, const fs::path& origin) {
  Model given = Model::open(flags);
  if (!given.plan) {
    throw Error("{} holds its own model: leave {} out, or give a plan of it", origin, flags.model);
  }
  // A run adds properties, such as how it reads text, but none that the plan's code depends on.
  Module compiled = model_of_plan(*given.plan, flags.model);
  compiled.properties = module.properties;
  for (const std::string& name : ModelKind::of(given).inference_dimensions()) {
    if (module.dimensions.contains(name)) compiled.dimensions[name] = module.dimensions.at(name);
  }
  // As text, which leaves out the lines of source that recorded the nodes.
  if (print(compiled) != print(module)) {
    throw Error("{} is not a plan of the model in {}, with the same dimensions", flags.model,
                origin);
  }
  return std::move(given.plan);
}

}  // namespace

fs::path find_checkpoint(const fs::path& folder) {
  std::error_code absent;
  if (!is_directory(folder, absent)) throw Error("--resume {}: there is no such folder", folder);
  if (fs::path file = checkpoint_in(folder); exists(file, absent)) return file;
  throw Error("--resume {}: it has no {}\n  to fix: {}", folder, kCheckpointFile,
              exists(folder / kWeightsFile, absent)
                  ? strf("start a new run from its weights, with `lmrun train {} ...`", folder)
                  : "if the run ended before its first step, start it again");
}

TrainFlags flags_to_resume(TrainFlags kept, const TrainFlags& given) {
  // What suits one device may not exist on another.
  const bool moves = !given.target.empty() && device_of(given.target) != device_of(kept.target);
  if (moves) {
    kept.precision.reset();
    kept.scan.reset();
  }
  if (!given.data.empty()) {
    for (std::string* file : {&kept.train, &kept.valid, &kept.test}) {
      *file = after_move(*file, kept.data, given.data);
    }
  }
  prefer(kept.data, given.data);
  prefer(kept.train, given.train);
  prefer(kept.valid, given.valid);
  prefer(kept.test, given.test);
  prefer(kept.target, given.target);
  prefer(kept.precision, given.precision);
  prefer(kept.scan, given.scan);
  prefer(kept.memory_budget, given.memory_budget);
  prefer(kept.threads, given.threads);
  prefer(kept.epochs, given.epochs);
  prefer(kept.max_steps, given.max_steps);
  prefer(kept.checkpoint_every, given.checkpoint_every);
  kept.model = given.model;
  kept.model_content = given.model_content;
  kept.json = given.json;
  kept.given = given.given;
  kept.resume = given.resume;
  kept.shard = given.shard;
  return kept;
}

Model model_to_resume(const RunSetup& setup, const TrainFlags& flags, const fs::path& origin) {
  Model model{.path = origin, .module = read_module(setup.model, origin.string())};
  remove_dropout_from_validation(*model.module);
  if (!setup.vocabulary.empty()) {
    model.vocabulary_origin = strf("the vocabulary in {}", origin);
    model.vocabulary = Vocabulary::parse(setup.vocabulary, model.vocabulary_origin);
  }
  if (!flags.model.empty()) {
    model.plan = open_plan_of(*model.module, flags, origin);
    model.path = flags.model;
  }
  return model;
}

void require_same_data(const DataSources& then, const DataSources& now, const fs::path& folder) {
  for (size_t split = 0; split < now.size(); ++split) {
    if (then.at(split).checksum == now.at(split).checksum) continue;
    throw Error(
        "the data has changed since the run in {0} started: {1} is not what it read then\n"
        "  to fix: put it back, or say where it is with --data; to learn from other data, start a\n"
        "          new run from the weights, with `lmrun train {0} --data ... --out ...`",
        folder, now.at(split).name);
  }
}

}  // namespace lmc
