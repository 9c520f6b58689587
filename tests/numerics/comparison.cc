#include "tests/numerics/comparison.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <iostream>

#include "support/format.h"
#include "tools/check/comparison.h"
#include "tools/check/compiled_module.h"
#include "tools/reference/interpreter.h"
#include "tools/reference/samples.h"

namespace lmc::testing {

void expect_close(const NamedElements& actual, const NamedElements& expected, double tolerance) {
  double worst = 0;
  std::string worst_name;
  std::string table;
  for (const auto& [name, elements] : expected) {
    const double error = relative_error(actual.at(name), elements);
    table += strf("  {:8.2e} {} {}\n", error, error > tolerance ? "!" : " ", name);
    if (error < worst) continue;
    worst = error;
    worst_name = name;
  }
  EXPECT_LE(worst, tolerance) << "relative errors:\n" << table;
  std::cout << strf("{}: worst relative error {:.2e}, in {}\n",
                    ::testing::UnitTest::GetInstance()->current_test_info()->name(), worst,
                    worst_name);
}

void expect_matches_interpreter(const std::function<Module()>& record, const BackEnd& back_end) {
  Module module = record();
  CompiledModule compiled(record(), back_end.options());
  Interpreter reference(module);
  for (const Finding& finding :
       compare_executors(module, compiled, reference, {back_end.precision, back_end.tolerance()}))
    EXPECT_FALSE(finding.differs()) << finding.explain();
}

std::string identifier(std::string text) {
  std::ranges::replace(text, '-', '_');
  return text;
}

}  // namespace lmc::testing
