#pragma once

#include <functional>
#include <string>

#include "compiler/builder/builder.h"
#include "tests/harness/back_end.h"
#include "tools/check/compiled_module.h"
#include "tools/reference/executor.h"

namespace lmc::testing {

/// Fails the test, with a table of every error, if one is past the tolerance.
void expect_close(const NamedElements& actual, const NamedElements& expected, double tolerance);

/// Exercises a language model, compiled, and in the interpreter, and fails the test unless they
/// agree. With `noise`, each result is judged by its sensitivity, as `lmc check` does.
void expect_language_model_matches(const std::function<Module()>& record,
                                   const std::function<CompiledModule(Module)>& compile,
                                   double tolerance, double noise);

/// The noise for a stock cell. Only one whose norm multiplies rounding errors gets any allowance.
double noise_for(const std::string& cell, Precision precision);

/// Fails the test for each result of the compiled module that is past the back end's tolerance.
void expect_matches_interpreter(const std::function<Module()>& record, const BackEnd& back_end);

/// Outputs the results, and the gradients of their sum with weights that are further inputs.
void output_with_gradients(EntryPoint& entry, const Values& results, const Values& sources);
/// The outputs of the module's first entry point, for seeded inputs between -1 and 1.
NamedElements results_of(const Module& module, Executor&& executor);
/// The same from the interpreter.
NamedElements interpret(Module module);

/// A name that GoogleTest accepts.
std::string identifier(std::string text);

}  // namespace lmc::testing
