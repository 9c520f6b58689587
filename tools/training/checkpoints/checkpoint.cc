#include "tools/training/checkpoints/checkpoint.h"

#include <algorithm>
#include <array>
#include <cstdint>
#include <cstring>
#include <limits>
#include <nlohmann/json.hpp>
#include <optional>
#include <string_view>
#include <type_traits>
#include <utility>

#include "compiler/scan/strategy.h"
#include "runtime/text/digest.h"
#include "schema/envelope.h"
#include "support/error.h"
#include "support/files.h"

namespace lmc {

using Json = nlohmann::json;

namespace {

// The library would cast any number to an integer, whether or not it fits.
template <class Field>
void decode(const Json& json, Field& field) {
  if constexpr (std::is_integral_v<Field>) {
    const bool fits = json.is_number_unsigned()
                          ? std::in_range<Field>(json.get<uint64_t>())
                          : json.is_number_integer() && std::in_range<Field>(json.get<int64_t>());
    if (!fits) throw Error("one of its integers is not one, or is out of range");
  }
  json.get_to(field);
}

}  // namespace

#define LMC_ENCODE(field) json[#field] = record.field;
#define LMC_DECODE(field) decode(json.at(#field), record.field);
#define LMC_RECORD(Type, ...)                                                                   \
  void to_json(Json& json, const Type& record) { NLOHMANN_JSON_PASTE(LMC_ENCODE, __VA_ARGS__) } \
  void from_json(const Json& json, Type& record) { NLOHMANN_JSON_PASTE(LMC_DECODE, __VA_ARGS__) }

// JSON has only null for a number that is not finite, as a perplexity may be.
void to_json(Json& json, const Figure& figure) { json = {figure.name, figure.value}; }
void from_json(const Json& json, Figure& figure) {
  const Json& value = json.at(1);
  figure = {json.at(0),
            value.is_null() ? std::numeric_limits<double>::infinity() : value.get<double>()};
}

LMC_RECORD(DataSource, name, checksum)
LMC_RECORD(Effort, items, seconds)
LMC_RECORD(EpochRecord, epoch, steps, learning_rate, train, valid, effort)
LMC_RECORD(LossCurve::Point, epoch, loss_sum, batches)
LMC_RECORD(LossCurve, points, batches_per_point)
LMC_RECORD(RunState, step, batch, learning_rate, effort, history, curve)

namespace {

/// The file's last tensor: a hash of every byte before it.
constexpr const char* kChecksumTensor = "lmc.checksum";
constexpr int64_t kLargestCount = int64_t{1} << 60;

/// Calls `visit(name, field)` for each option that a checkpoint holds.
template <class Flags, class Visitor>
void visit_options(Flags& flags, const Visitor& visit) {
  visit("data", flags.data);
  visit("train", flags.train);
  visit("valid", flags.valid);
  visit("test", flags.test);
  visit("split", flags.split);
  visit("target", flags.target);
  visit("precision", flags.precision);
  visit("scan", flags.scan);
  visit("memory_budget", flags.memory_budget);
  visit("threads", flags.threads);
  visit("seed", flags.seed);
  visit("epochs", flags.epochs);
  visit("max_steps", flags.max_steps);
  visit("checkpoint_every", flags.checkpoint_every);
}

template <class Field>
Json encode(const Field& field) {
  if constexpr (std::is_enum_v<Field> || std::is_same_v<Field, ScanStrategy>) {
    return to_string(field);
  } else {
    return field;
  }
}

template <class Field>
Json encode(const std::optional<Field>& field) {
  return field ? encode(*field) : Json();
}

void decode(const Json& json, Precision& field) {
  field = parse_precision(json.get<std::string>());
}
void decode(const Json& json, ScanStrategy& field) {
  field = parse_scan_strategy(json.get<std::string>());
}
template <class Field>
void decode(const Json& json, std::optional<Field>& field) {
  decode(json, field.emplace());
}

std::string dump(const Json& json) {
  return json.dump(-1, ' ', /*ensure_ascii=*/false, Json::error_handler_t::replace);
}

uint64_t hash_before_checksum(std::string_view file) {
  return Digest().add(file.substr(0, file.size() - sizeof(uint64_t))).value();
}

bool is_whole(std::string_view file) {
  uint64_t stored = 0;
  if (file.size() < sizeof stored) return false;
  std::memcpy(&stored, file.data() + file.size() - sizeof stored, sizeof stored);
  return stored == hash_before_checksum(file);
}

/// Whether the counts, and so any sum of them, are far from overflowing.
bool are_counts(const std::vector<int64_t>& counts) {
  int64_t room = kLargestCount;
  for (const int64_t count : counts) {
    if (count < 0 || count >= room) return false;
    room -= count;
  }
  return true;
}

// A checksum can be computed again, so it does not vouch for these.
bool is_plausible(const RunState& state, const TrainFlags& flags) {
  std::vector counts{state.step, state.batch, state.effort.items, state.curve.batches_per_point};
  for (const LossCurve::Point& point : state.curve.points) counts.push_back(point.batches);
  for (const EpochRecord& record : state.history) {
    if (record.train.empty() || record.valid.empty()) return false;
    counts.insert(counts.end(), {record.epoch, record.steps, record.effort.items});
  }
  return are_counts(counts) && state.batch + state.epoch() > 0 &&
         state.curve.batches_per_point > 0 && flags.epochs.value_or(1) > 0 &&
         flags.max_steps.value_or(1) > 0 && flags.checkpoint_every.value_or(0) >= 0 &&
         flags.memory_budget.value_or(1) > 0 && flags.threads >= 0 &&
         flags.threads <= kMostThreads &&
         std::ranges::all_of(flags.split.value_or(std::array{1.0, 1.0, 1.0}),
                             [](double share) { return share > 0 && share < 1e15; });
}

}  // namespace

std::string write_checkpoint(const RunSetup& setup, const RunState& state,
                             std::span<const runtime::StoredTensor> tensors) {
  Json options = Json::object();
  visit_options(setup.flags, [&](const char* name, const auto& field) {
    if (const Json value = encode(field); !value.is_null()) options[name] = value;
  });
  const std::string room(sizeof(uint64_t), '\0');
  std::vector<runtime::StoredTensor> all(tensors.begin(), tensors.end());
  all.push_back({.name = kChecksumTensor, .dtype = LMC_I64, .data = room});
  std::string file = runtime::write_safetensors(all, {{"version", dump(kFormatVersion)},
                                                      {"model", setup.model},
                                                      {"vocabulary", setup.vocabulary},
                                                      {"options", dump(options)},
                                                      {"data", dump(setup.data)},
                                                      {"state", dump(state)}});
  const uint64_t checksum = hash_before_checksum(file);
  std::memcpy(file.data() + file.size() - sizeof checksum, &checksum, sizeof checksum);
  return file;
}

Checkpoint::Checkpoint(const std::filesystem::path& path) : path_(path), content_(read_file(path)) {
  const auto damaged = [&path](std::string_view flaw) {
    const std::filesystem::path folder = path.parent_path();
    const std::string other_cure =
        strf(", or start a new run from its weights with `lmrun train {}`", folder);
    return Error("{} is damaged: {}\n  to fix: copy it again{}", path, flaw,
                 exists(folder / kWeightsFile) ? other_cure : "");
  };
  if (!is_whole(content_)) throw damaged("its checksum is wrong");
  runtime::Metadata metadata;
  tensors_ = runtime::read_safetensors(content_, path.string(), &metadata);
  const auto parse = [&](const char* key, const auto& take) {
    try {
      take(Json::parse(metadata[key]));
    } catch (const Json::exception& flaw) {
      throw damaged(flaw.what());
    } catch (const Error& flaw) {
      throw damaged(flaw.what());
    }
  };
  uint32_t version = 0;
  parse("version", [&](const Json& json) { decode(json, version); });
  check_format_version(version, path.string());
  setup_ = {.model = metadata["model"], .vocabulary = metadata["vocabulary"]};
  parse("data", [&](const Json& json) { decode(json, setup_.data); });
  parse("state", [&](const Json& json) { decode(json, state_); });
  parse("options", [&](const Json& options) {
    visit_options(setup_.flags, [&](const char* name, auto& field) {
      if (options.contains(name)) decode(options.at(name), field);
    });
  });
  if (!is_plausible(state_, setup_.flags)) throw damaged("no run has such a position or options");
}

void Checkpoint::restore(Session& session) const {
  for (size_t i = 0; i < lmc_plan_tensor_count(&session.plan()); ++i) {
    const lmc_tensor_info& wanted = session.tensor(lmc_plan_tensor(&session.plan(), i)->name);
    if (wanted.role != LMC_PARAMETER && wanted.role != LMC_STATE) continue;
    const runtime::StoredTensor* stored = find_tensor(tensors_, wanted.name);
    // A plan also has the state of entry points that the run was compiled without.
    if (stored == nullptr && wanted.role == LMC_STATE) continue;
    if (stored == nullptr ||
        !std::ranges::equal(stored->shape, std::span(wanted.shape, wanted.rank))) {
      throw Error("{} is damaged: it lacks '{}' in the model's shape", path_, wanted.name);
    }
    session.write(*stored);
  }
}

}  // namespace lmc
