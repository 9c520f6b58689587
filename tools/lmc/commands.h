// lmc's subcommands. Each throws Error if it fails, and then has replaced no file.
#pragma once

#include <string>
#include <vector>

#include "tools/compiling/plan/make_plan.h"

namespace lmc {

struct NewCommand {
  std::string name;
  std::string output;
  std::vector<std::string> settings;  ///< each KEY=VALUE
  void run() const;
};

struct CompileCommand : PlanRequest {
  std::string emit = "plan";  ///< or "c"
  void run() const;
};

struct CheckCommand {
  CompileFlags flags;
  std::vector<std::string> entries;  ///< none for all
  std::string reference;             ///< "interpreter" or "stepwise"; empty to go by size
  std::optional<double> tolerance;
  std::vector<std::string> inputs;        ///< each NAME=VALUE or NAME=LOW:HIGH
  std::optional<std::string> input_file;  ///< all inputs of one entry point
  void run() const;
};

struct ImportCommand {
  std::string file;
  std::string output;
  std::string loss;                    ///< "mse" or "cross-entropy"; empty for none
  std::string loss_output;             ///< empty for the first
  std::string equal_weights;           ///< "shared" or "separate"; empty for no answer
  std::vector<std::string> constants;  ///< each INPUT=VALUE
  std::vector<std::string> states;     ///< each OUTPUT=INPUT
  std::vector<std::string> shapes;     ///< each INPUT=N,N
  bool overwrites = false;
  void run() const;
};

struct ExportCommand {
  CompileFlags flags;
  std::string output;
  std::string entry;  ///< empty for the usual one
  bool exposes_state = false;
  bool has_external_data = false;
  void run() const;
};

struct OptCommand {
  CompileFlags flags;
  std::string through;  ///< a phase or a pass of the pipeline, or empty
  std::vector<std::string> passes;
  void run() const;
};

struct DumpCommand {
  CompileFlags flags;
  bool as_dot = false;
  bool is_fused = false;
  std::string through = "commands";
  std::vector<std::string> entries;  ///< none for all
  void run() const;
};

struct DoctorCommand {
  CompileFlags flags;  ///< with no model, for the machine alone
  bool json = false;
  void run() const;
};

}  // namespace lmc
