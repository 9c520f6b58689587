#include "tools/command_line/compile_options.h"

#include <CLI/CLI.hpp>
#include <algorithm>
#include <charconv>

#include "compiler/scan/strategy.h"
#include "support/parse_bytes.h"
#include "tools/command_line/run_tool.h"
#include "tools/common/failures.h"

namespace lmc {
namespace {

void bind_dimension(Bindings& dimensions, const std::string& text) {
  const size_t equals = text.find('=');
  const char* end = text.data() + text.size();
  int64_t extent = -1;
  if (equals == 0 || equals == std::string::npos ||
      std::from_chars(text.data() + equals + 1, end, extent).ptr != end || extent < 0) {
    throw Error("expected NAME=N with N a whole number, not '{}'", text);
  }
  dimensions[text.substr(0, equals)] = extent;
}

/// An option whose value `take` checks: an Error from it is misuse.
CLI::Option* add_checked(CLI::App& command, const std::string& name, const std::string& help,
                         const std::function<void(const std::string&)>& take) {
  return command.add_option(name, help)->each([name, take](const std::string& text) {
    try {
      take(text);
    } catch (const Error& error) {
      throw UsageError("{}: {}", name, error.what());
    }
  });
}

int64_t parse_count(const std::string& text, int64_t least) {
  const char* end = text.data() + text.size();
  int64_t count = 0;
  if (std::from_chars(text.data(), end, count).ptr != end || count < least) {
    throw Error("expected a whole number of at least {}, not '{}'", least, text);
  }
  return count;
}

std::array<double, 3> parse_shares(const std::string& text) {
  std::array<double, 3> shares{};
  const std::string list = text + ',';
  const char* next = list.data();
  const char* end = next + list.size();
  for (double& share : shares) {
    next = std::from_chars(next, end, share).ptr;
    const bool is_share = share > 0 && share < 1e15 && *next++ == ',';
    if (is_share && (next == end) == (&share == &shares.back())) continue;
    throw Error("expected three positive numbers, such as 90,5,5, not '{}'", text);
  }
  return shares;
}

Shard parse_shard(const std::string& text) {
  const char* end = text.data() + text.size();
  int rank = -1;
  int ranks = 0;
  const char* slash = std::from_chars(text.data(), end, rank).ptr;
  if (*slash != '/' || std::from_chars(slash + 1, end, ranks).ptr != end || rank < 0 ||
      rank >= ranks) {
    throw Error("expected I/N with I from 0 to N - 1, such as 0/4, not '{}'", text);
  }
  return {rank, ranks};
}

void add_text_flags(CLI::App& command, CompileFlags& flags) {
  const auto add = [&](const char* name, const char* kind, const char* help, auto take) {
    add_checked(command, name, help, take)->type_name(kind)->group("Inputs");
  };
  add("--split", "A,B,C", "The shares of train, valid and test in one file (default: 90,5,5)",
      [&flags](const std::string& text) { flags.split = parse_shares(text); });
  add("--max-vocab", "N", "Keep only the commonest tokens: this many, with <eos> and <unk>",
      [&flags](const std::string& text) { flags.max_vocab = parse_count(text, 3); });
  add("--min-count", "N", "Keep only tokens that occur this often",
      [&flags](const std::string& text) { flags.min_count = parse_count(text, 1); });
  command.add_flag("--lowercase", flags.lowercase, "Read all text in lower case")->group("Inputs");
}

}  // namespace

std::set<std::string> given_options(const CLI::App& command) {
  std::set<std::string> names;
  for (const CLI::Option* option : command.parse_order()) {
    const bool is_empty = std::ranges::count(option->results(), "") > 0;
    if (is_empty && option->get_type_name() != "TEXT") {
      throw UsageError("{}: the value is empty", option->get_name());
    }
    names.insert(option->get_name());
  }
  return names;
}

CLI::Option* add_dimension_flag(CLI::App& command, Bindings& dimensions) {
  return add_checked(command, "--dim", "Bind a dimension, such as batch=64; may be repeated",
                     [&dimensions](const std::string& text) { bind_dimension(dimensions, text); })
      ->type_name("NAME=N")
      ->take_all();
}

void add_pass_flags(CLI::App& command, CompileFlags& flags) {
  const auto compiling = [](CLI::Option* option, const char* value) {
    return option->type_name(value)->group("Compiling");
  };
  compiling(add_checked(
                command, "--target",
                "cpu, cuda, or by name, as cpu:x86-64-v3 or cuda:sm_90 (default: the GPU, if any)",
                [&flags](const std::string& text) {
                  if (text != "cuda") Target::parse(text);
                  flags.target = text;
                }),
            "TARGET");
  compiling(
      add_checked(
          command, "--precision",
          "f64, f32, tf32, bf16, f16 or int8 (default: bf16 on a GPU that has it, unless the model "
          "was imported; else f32)",
          [&flags](const std::string& text) { flags.precision = parse_precision(text); }),
      "P");
  compiling(
      add_checked(command, "--scan", strf("How loops run: {}", join(scan_strategy_names(), ", ")),
                  [&flags](const std::string& text) { flags.scan = parse_scan_strategy(text); }),
      "STRATEGY");
  add_dimension_flag(command, flags.dimensions)->group("Compiling");
  compiling(
      add_checked(command, "--memory-budget",
                  "The most memory for a plan's tensors, such as 4GiB (default: the device's)",
                  [&flags](const std::string& text) { flags.memory_budget = parse_bytes(text); }),
      "SIZE");
  compiling(add_checked(command, "--rank",
                        "Compile for rank I of N; 0/1 runs the collectives in one process",
                        [&flags](const std::string& text) { flags.shard = parse_shard(text); }),
            "I/N");
}

void add_compile_flags(CLI::App& command, CompileFlags& flags) {
  command
      .add_option("MODEL", flags.model,
                  "A model file, a model folder or (except to compile) a plan")
      ->type_name("")
      ->required();
  add_pass_flags(command, flags);

  const auto input = [&command](const char* name, std::string& value, const char* kind,
                                const char* help) {
    return command.add_option(name, value, help)->type_name(kind)->group("Inputs");
  };
  input("--data", flags.data, "PATH",
        "A folder with train, valid and test text, or one file to split");
  input("--train", flags.train, "FILE", "The training text");
  input("--valid", flags.valid, "FILE", "The validation text");
  input("--test", flags.test, "FILE", "The test text");
  input("--blank-lines", flags.blank_lines, "", "Whether a blank line is skipped or gives <eos>")
      ->check(CLI::IsMember({"skip", "eos"}));
  add_text_flags(command, flags);
  input("--weights", flags.weights, "FILE", "Safetensors that supply or replace the weights");
  input("--vocab", flags.vocab, "FILE",
        "Tokens, one a line, that supply or replace the vocabulary");
}

void add_plan_options(CLI::App& command, PlanRequest& request) {
  command
      .add_option("-o,--output", request.output, "The plan to write (default: beside the model)")
      ->type_name("FILE");
  command.add_option("--entry", request.entries, "Compile only this entry point; may be repeated")
      ->type_name("NAME")
      ->allow_extra_args(false);
  command.add_flag("--inference", request.is_for_inference,
                   "Make one file to deploy: weights and vocabulary, and nothing that trains");
  command.add_flag("--explain", request.explain,
                   "Show each scan's strategy and why, what fused, and the memory needed");
  CLI::Option* tune = command.add_flag("--tune", request.tunes,
                                       "Time the candidates on this GPU, and keep the quickest");
  CLI::Option* stateless =
      command
          .add_flag("--stateless", request.is_stateless,
                    "Make a plan whose calls keep nothing, and use only the caller's memory")
          ->excludes(tune);
  command
      .add_option("--later", request.later,
                  "An input or output of a second, backward call; may be repeated")
      ->type_name("NAME")
      ->allow_extra_args(false)
      ->needs(stateless);
  add_checked(command, "--bound", "Let each call give a dimension, up to N; may be repeated",
              [&request](const std::string& text) { bind_dimension(request.bounds, text); })
      ->type_name("NAME=N")
      ->take_all()
      ->needs(stateless);
  command
      .add_option("--save-source", request.source_folder, "Also write the generated source here")
      ->type_name("DIR");
  add_compile_flags(command, request.flags);
}

PlanRequest parse_plan_request(const std::vector<std::string>& words) {
  PlanRequest request;
  CLI::App command;
  add_plan_options(command, request);
  parse_words(command, "lmc compile", words);
  request.flags.given = given_options(command);
  return request;
}

void add_settings_flag(CLI::App& command, std::vector<std::string>& pairs) {
  add_checked(command, "--set", "Change the recipe; may be repeated. `lmc new` lists the keys",
              [&pairs](const std::string& text) {
                if (text.find('=') == std::string::npos) {
                  throw Error("expected KEY=VALUE, not '{}'", text);
                }
                pairs.push_back(text);
              })
      ->type_name("KEY=VALUE")
      ->take_all();
}

}  // namespace lmc
