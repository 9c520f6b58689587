#include <CLI/CLI.hpp>
#include <memory>

#include "compiler/driver/pipeline.h"
#include "compiler/passes/pass.h"
#include "models/stock.h"
#include "support/format.h"
#include "tools/command_line/compile_options.h"
#include "tools/command_line/run_tool.h"
#include "tools/lmc/commands.h"

namespace lmc {
namespace {

template <class Command>
std::pair<CLI::App&, Command&> add_command(CLI::App& app, const char* name,
                                           const char* description) {
  const auto command = std::make_shared<Command>();
  CLI::App* parser = app.add_subcommand(name, description);
  parser->callback([command, parser] {
    [[maybe_unused]] const std::set<std::string> given = given_options(*parser);
    if constexpr (requires { command->flags; }) command->flags.given = given;
    command->run();
  });
  return {*parser, *command};
}

/// Makes every option of a group an error without another.
void require_for_group(CLI::App& parser, std::string_view group, const char* needed) {
  for (CLI::Option* option : parser.get_options()) {
    if (option->get_group() == group) option->needs(needed);
  }
}

void add_new(CLI::App& app) {
  auto [parser, command] =
      add_command<NewCommand>(app, "new", "Record a stock model, or list the recipes and keys");
  parser.add_option("NAME", command.name, join(stock_models(), ", "))->type_name("");
  parser.add_option("-o,--output", command.output, "The model file to write")->type_name("FILE");
  add_settings_flag(parser, command.settings);
  parser.footer(describe_stock_models());
}

void add_compile(CLI::App& app) {
  auto [parser, command] =
      add_command<CompileCommand>(app, "compile", "Make a plan of a model, or C source");
  parser
      .add_option("--emit", command.emit, "With c, write NAME.c and NAME.h, which need no library")
      ->type_name("")
      ->check(CLI::IsMember({"plan", "c"}));
  add_plan_options(parser, command);
}

void add_check(CLI::App& app) {
  auto [parser, command] = add_command<CheckCommand>(
      app, "check", "Compare a model's results and gradients on its target with f64");
  parser.add_option("--entry", command.entries, "Check only this entry point; may be repeated")
      ->type_name("NAME")
      ->allow_extra_args(false);
  parser.add_option("--reference", command.reference, "Default: the interpreter, unless too slow")
      ->type_name("")
      ->check(CLI::IsMember({"interpreter", "stepwise"}));
  parser
      .add_option("--tolerance", command.tolerance,
                  "The relative error allowed (default: by precision)")
      ->type_name("X")
      ->check(CLI::Range(0.0, 1.0));
  parser.add_option("--input", command.inputs, "An input's value or range; may be repeated")
      ->type_name("NAME=LOW[:HIGH]")
      ->allow_extra_args(false);
  parser.add_option("--inputs", command.input_file, "One entry point's inputs, as safetensors")
      ->type_name("FILE")
      ->excludes("--input");
  add_compile_flags(parser, command.flags);
}

void add_opt(CLI::App& app) {
  auto [parser, command] = add_command<OptCommand>(app, "opt", "Run passes, and print the text IR");
  parser.add_option("FILE", command.flags.model, "A model file or text IR")
      ->type_name("")
      ->required();
  parser
      .add_option("--through", command.through, "First run the pipeline through this phase or pass")
      ->type_name("NAME");
  parser.add_option("--pass", command.passes, "A pass to run; may be repeated")
      ->type_name("NAME")
      ->allow_extra_args(false);
  add_pass_flags(parser, command.flags);
  parser.get_option("--target")->description("cpu (default), or a named GPU such as cuda:sm_90");
  std::string passes = "Phases, and what holds after each:";
  for (const Phase& phase : phases(Target()))
    passes += strf("\n  {:<12}{}", phase.name, phase.outcome);
  passes += strf("\n\nPasses:\n  {:<33}{}", kFuseStep, "turn the graph into commands");
  for (const Pass* pass : all_passes()) passes += strf("\n  {:<33}{}", pass->name, pass->summary);
  parser.footer(passes);
}

void add_dump(CLI::App& app) {
  auto [parser, command] = add_command<DumpCommand>(app, "dump", "Print a model or a plan as text");
  parser.add_option("FILE", command.flags.model, "A model file, a model folder, text IR or a plan")
      ->type_name("")
      ->required();
  CLI::Option* dot = parser.add_flag("--dot", command.as_dot, "Draw the graph, for Graphviz");
  parser.add_flag("--fused", command.is_fused, "Draw the kernels that fusion makes of it")
      ->needs(dot);
  parser
      .add_option("--through", command.through, "Stop after this phase or pass (default: commands)")
      ->type_name("NAME")
      ->needs("--fused");
  parser.add_option("--entry", command.entries, "Draw only this entry point; may be repeated")
      ->type_name("NAME")
      ->allow_extra_args(false)
      ->needs(dot);
  add_pass_flags(parser, command.flags);
  require_for_group(parser, "Compiling", "--fused");
}

void add_doctor(CLI::App& app) {
  auto [parser, command] = add_command<DoctorCommand>(
      app, "doctor", "Check this machine, and whether a model will run on it");
  parser.add_flag("--json", command.json, "Print the report as one JSON object");
  add_compile_flags(parser, command.flags);
  parser.get_option("MODEL")->required(false);
  for (const char* group : {"Compiling", "Inputs"}) require_for_group(parser, group, "MODEL");
}

void add_import(CLI::App& app) {
  auto [parser, command] =
      add_command<ImportCommand>(app, "import", "Make a model folder of an ONNX model");
  parser.add_option("FILE", command.file, "The ONNX model")->type_name("")->required();
  parser.add_option("-o,--output", command.output, "The model folder to write")
      ->type_name("FOLDER")
      ->required();
  parser
      .add_option("--const", command.constants, "Fix an input, such as sr=16000; may be repeated")
      ->type_name("INPUT=VALUE")
      ->allow_extra_args(false);
  parser
      .add_option("--state", command.states,
                  "Keep an output as an input's next value; may be repeated")
      ->type_name("OUTPUT=INPUT")
      ->allow_extra_args(false);
  parser
      .add_option("--shape", command.shapes,
                  "Fix an input's shape, such as x=1,576; may be repeated")
      ->type_name("INPUT=N,N")
      ->allow_extra_args(false);
  parser.add_option("--loss", command.loss, "Add a loss against the input 'target', to train by")
      ->type_name("")
      ->check(CLI::IsMember({"mse", "cross-entropy"}))
      ->excludes("--state");
  parser.add_option("--loss-output", command.loss_output, "What it scores (default: the first)")
      ->type_name("NAME")
      ->needs("--loss");
  parser
      .add_option("--equal-weights", command.equal_weights,
                  "Whether equal weights are one parameter, where the file does not say")
      ->type_name("")
      ->check(CLI::IsMember({"shared", "separate"}));
  parser.add_flag("--overwrite", command.overwrites, "Replace the folder's model and weights");
}

void add_export(CLI::App& app) {
  auto [parser, command] = add_command<ExportCommand>(app, "export", "Write a model as ONNX");
  parser.add_option("MODEL", command.flags.model, "A model folder, a model file or text IR")
      ->type_name("")
      ->required();
  parser.add_option("-o,--output", command.output, "The ONNX file to write")
      ->type_name("FILE")
      ->required();
  parser
      .add_option("--entry", command.entry, "The entry point (default: forward, or the only one)")
      ->type_name("NAME");
  parser.add_flag("--state", command.exposes_state,
                  "Make each state an input, and its update an output");
  parser.add_flag("--external-data", command.has_external_data, "Put the weights in FILE.data");
  parser.add_option("--weights", command.flags.weights, "Safetensors that supply or replace them")
      ->type_name("FILE");
  add_dimension_flag(parser, command.flags.dimensions)
      ->description("Fix a dimension that would be dynamic, such as batch=1; may be repeated");
}

void add_commands(CLI::App& app) {
  add_new(app);
  add_compile(app);
  add_check(app);
  add_opt(app);
  add_dump(app);
  add_import(app);
  add_export(app);
  add_doctor(app);
}

}  // namespace
}  // namespace lmc

int main(int argc, char** argv) {
  return lmc::run_tool("lmc", "Records and compiles recurrent models.", lmc::add_commands, argc,
                       argv);
}
