#include "tools/training/trainer/train.h"

#include <algorithm>
#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <utility>

#include "compiler/formats/text.h"
#include "compiler/scan/strategy.h"
#include "models/own_graph.h"
#include "models/stock.h"
#include "support/files.h"
#include "tools/common/console.h"
#include "tools/common/failures.h"
#include "tools/compiling/model/data_texts.h"
#include "tools/compiling/model/unused_options.h"
#include "tools/compiling/model/validation.h"
#include "tools/compiling/plan/compile_model.h"
#include "tools/training/checkpoints/resume.h"
#include "tools/training/tasks/task_kinds.h"
#include "tools/training/trainer/trainer.h"

namespace lmc {
namespace {

Module trainable_graph(Module graph, const models::Settings& settings) {
  const bool has_validation = std::ranges::count(graph.functions, "validate", &Function::name) > 0;
  const bool has_task = graph.properties.contains("task");
  graph = models::make_trainable(std::move(graph), settings);
  if (has_validation || has_task) return graph;
  remove_dropout_from_validation(graph);
  if (!draws_random_numbers(graph.function("validate"))) return graph;
  throw Error(
      "the loss draws random numbers for something other than dropout, so lmrun cannot tell how to "
      "validate it\n"
      "  to fix: add an entry point 'validate' that gives the 'loss' on held-out data");
}

/// Applies --set, and gives a user's own graph what it lacks. A plan gets its module beside it.
void prepare_model(Model& model, const models::Settings& settings) {
  for (const char* key : {"init", "scaled_init"}) {
    if (!model.has_weights() || !settings.contains(key)) continue;
    throw Error("{} has no effect: the run starts from the model's weights", key);
  }
  if (model.plan) {
    if (!settings.empty()) {
      throw Error("--set cannot change the plan {}: give the model file or folder", model.path);
    }
    model.module = model_of_plan(*model.plan, model.path.string());
  } else if (!is_stock_model(*model.module)) {
    model.module = trainable_graph(*std::move(model.module), settings);
  } else if (!settings.empty()) {
    model.module = change_stock_model(*model.module, settings);
  }
}

/// With nothing left to a default or to the working folder, which may differ when the run resumes.
TrainFlags flags_to_keep(TrainFlags flags, const lmc_plan& plan) {
  for (std::string* path : {&flags.data, &flags.train, &flags.valid, &flags.test}) {
    if (!path->empty() && *path != "-") *path = std::filesystem::absolute(*path).lexically_normal();
  }
  if (flags.target.empty()) flags.target = lmc_plan_device(&plan);
  flags.precision = parse_precision(lmc_plan_precision(&plan));
  if (const char* scan = lmc_plan_property(&plan, kScanProperty)) {
    flags.scan = parse_scan_strategy(scan);
  }
  return flags;
}

/// That of the weights that the folder means, unless they are the last ones.
std::optional<Outcome> test_best(const Trainer& trainer, Session& session, Task& task,
                                 const RunFolder& folder) {
  const std::filesystem::path weights = folder.path() / kBestFile;
  World& world = session.world();
  if (trainer.ends_on_best() || !world.holds_on_first_rank(exists(weights), "a step"))
    return std::nullopt;
  const std::string content =
      world.broadcast(world.is_first() ? read_file(weights) : "", "the test");
  check(
      lmc_load_weights_memory(session.instance(), content.data(), content.size(), weights.c_str()));
  return Outcome{task.measure(session, Split::kValid), task.measure(session, Split::kTest)};
}

RunResult test(const Trainer& trainer, Session& session, Task& task, const RunFolder& folder,
               const Stopwatch& clock) {
  const EpochRecord* best_epoch = folder.has_later_best() ? nullptr : trainer.best_epoch();
  // The last weights come first, since the best take their place.
  RunResult result{.folder = folder.path(),
                   .last = {trainer.last_epoch().valid, task.measure(session, Split::kTest)},
                   .best = test_best(trainer, session, task, folder),
                   .best_epoch = best_epoch ? std::optional(best_epoch->epoch) : std::nullopt,
                   .steps = trainer.state().step,
                   .seconds = clock.seconds(),
                   .items = std::string(task.items()),
                   .items_per_second = trainer.state().total_effort().items_per_second(),
                   .placement = session.placement(),
                   .ranks = session.world().self().ranks};
  task.judge(result.outcome().valid, result.outcome().test);
  return result;
}

/// The session compares the rest: the model, its weights and the device.
void require_same_on_all_ranks(const RunSetup& setup, const TrainFlags& flags, World& world) {
  for (const DataSource& source : setup.data) {
    world.require_same(std::to_string(source.checksum), "data");
  }
  world.require_same(join(shares_of(flags), ","), "--split");
  const auto require_same = [&world](std::optional<int64_t> value, std::string_view option) {
    world.require_same(value ? std::to_string(*value) : "", option);
  };
  require_same(flags.seed, "--seed");
  require_same(flags.epochs, "--epochs");
  require_same(flags.max_steps, "--max-steps");
  require_same(flags.checkpoint_every, "--checkpoint-every");
}

/// `checkpoint` is null for a new run.
RunResult run(Model model, const TrainFlags& flags, Caller& caller, RunFolder& folder,
              std::unique_ptr<const Checkpoint> checkpoint) {
  Schedule schedule(model, flags.epochs);
  const std::unique_ptr<Task> task = open_task(model, flags);
  keep_tokenization(*model.module, flags);
  RunSetup setup{.model = print(*model.module),
                 .vocabulary = model.vocabulary ? model.vocabulary->to_text() : "",
                 .data = {task->source(Split::kTrain), task->source(Split::kValid),
                          task->source(Split::kTest)}};
  if (checkpoint) require_same_data(checkpoint->setup().data, setup.data, folder.path());
  require_same_on_all_ranks(setup, flags, caller.world());

  const Entries entries = training_entries(model, task->entries());
  Session session(std::move(model), flags, entries, caller, flags.seed);
  setup.flags = flags_to_keep(flags, session.plan());
  print_note("training on " + task->describe_data());
  RunState state;
  if (checkpoint) {
    checkpoint->restore(session);
    state = checkpoint->state();
    checkpoint.reset();
    const bool is_at_limit = flags.max_steps && state.step >= *flags.max_steps;
    print_note(strf("resuming after step {}{}", state.step,
                    is_at_limit ? ", which is the limit: give a larger --max-steps to go on" : ""));
  }

  const Stopwatch clock;
  Trainer trainer(session, *task, folder, std::move(setup), std::move(schedule), std::move(state));
  trainer.run();
  return test(trainer, session, *task, folder, clock);
}

RunResult start(const TrainFlags& flags, Caller& caller) {
  if (flags.model.empty()) throw UsageError("MODEL is required, unless there is --resume FOLDER");
  if (!flags.out) throw UsageError("--out is required, unless there is --resume FOLDER");
  refuse_unused_splits(flags);
  RunFolder folder(*flags.out, flags.overwrite, caller.world());
  Model model = Model::open(flags);
  prepare_model(model, models::parse_settings(flags.settings));
  return run(std::move(model), flags, caller, folder, nullptr);
}

RunResult resume(const std::filesystem::path& path, const TrainFlags& given, Caller& caller) {
  const std::filesystem::path file = find_checkpoint(path);
  RunFolder folder(path, /*may_have_files=*/true, caller.world());
  folder.resume();
  auto checkpoint = std::make_unique<const Checkpoint>(file);
  caller.world().require_same(checkpoint->content(), "checkpoint");
  const TrainFlags flags = flags_to_resume(checkpoint->setup().flags, given);
  Model model = model_to_resume(checkpoint->setup(), flags, file);
  return run(std::move(model), flags, caller, folder, std::move(checkpoint));
}

}  // namespace

RunResult train(const TrainFlags& flags, Caller& caller) {
  caller.world().require_same(flags.resume.value_or(""), "--resume");
  caller.world().require_same(flags.out.value_or(""), "--out");
  return flags.resume ? resume(*flags.resume, flags, caller) : start(flags, caller);
}

}  // namespace lmc
