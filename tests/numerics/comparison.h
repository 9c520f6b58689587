#pragma once

#include <functional>
#include <string>

#include "tests/harness/back_end.h"
#include "tools/reference/executor.h"

namespace lmc::testing {

/// Fails the test, with a table of every error, if one is past the tolerance.
void expect_close(const NamedElements& actual, const NamedElements& expected, double tolerance);

/// Fails the test for each result of the compiled module that is past the back end's tolerance.
void expect_matches_interpreter(const std::function<Module()>& record, const BackEnd& back_end);

/// A name that GoogleTest accepts.
std::string identifier(std::string text);

}  // namespace lmc::testing
