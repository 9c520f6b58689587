// lmc_bind as a caller meets it: updates in place, changing views, and what it refuses.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cstring>
#include <numeric>
#include <optional>
#include <vector>

#include "compiler/driver/pipeline.h"
#include "compiler/formats/text.h"
#include "compiler/kernel/program.h"
#include "compiler/scan/strategy.h"
#include "tests/views/strided_module.h"

namespace lmc::testing {
namespace {

using ::testing::AllOf;
using ::testing::HasSubstr;

constexpr std::string_view kModule = R"(
parameter @w : f32[2] = constant(1)
func @axpy(%a: f32[], %x: f32[3,3], %y: f32[3,3]) {
  %as = broadcast %a : f32[3,3]
  %ax = multiply %as, %x
  %sum = add %ax, %y
  return y = %sum
}
func @add(%x: f32[3,3], %b: f32[3,3]) {
  %sum = add %x, %b
  return c = %sum
}
func @flip(%x: f32[3,3]) {
  %flipped = transpose %x permutation=[1,0]
  return c = %flipped
}
func @flip_y(%y: f32[3,3]) {
  %flipped = transpose %y permutation=[1,0]
  return y = %flipped
}
func @both(%x: f32[3,3], %b: f32[3,3]) {
  %sum = add %x, %b
  %product = matmul %x, %b
  return c = %sum, d = %product
}
)";

/// Each test has 100 floats, which start as 0, 1, 2, ...: ten rows of ten.
class Bind : public ::testing::TestWithParam<Target::Device> {
 protected:
  void SetUp() override {
    const BackEnd back_end{GetParam(), Precision::kF32};
    if (const auto obstacle = back_end.obstacle()) GTEST_SKIP() << *obstacle;
    module_.emplace(parse(kModule, "the test"), options_for_views(back_end));
    std::iota(expected_.begin(), expected_.end(), 0.0F);
    memory_.emplace(memory_of(back_end), 400);
    memory_->write(0, {reinterpret_cast<const char*>(expected_.data()), 400});
  }

  /// Counted in floats.
  lmc_view matrix(int64_t first, int64_t row_stride = 10, int64_t column_stride = 1) const {
    return {.data = memory_->data() + 4 * first,
            .memory = memory_->kind(),
            .dtype = LMC_F32,
            .rank = 2,
            .shape = {3, 3},
            .byte_strides = {4 * row_stride, 4 * column_stride},
            .allocation = memory_->data(),
            .allocation_bytes = 400};
  }

  /// These give the error, or "".
  static std::string message(lmc_status* status) {
    std::string text = lmc_status_message(status);
    lmc_status_destroy(status);
    return text;
  }
  std::string bind(const char* name, const lmc_view& view) {
    return message(lmc_bind(module_->instance(), name, &view));
  }
  std::string run(const char* entry) { return message(lmc_run(module_->instance(), entry)); }

  void bind_all(std::initializer_list<std::pair<const char*, lmc_view>> views) {
    for (const auto& [name, view] : views) EXPECT_EQ(bind(name, view), "");
  }

  /// The matrix at `first` now holds `value(row, column)`, and no other float has changed.
  template <class Formula>
  void expect_matrix(int first, Formula value) {
    for (int i = 0; i < 9; ++i) expected_[first + i / 3 * 10 + i % 3] = value(i / 3, i % 3);
    expect_no_change();
  }

  void expect_no_change() {
    check(lmc_wait(module_->instance()));
    std::vector<float> actual(100);
    std::memcpy(actual.data(), memory_->read(0, 400).data(), 400);
    EXPECT_EQ(actual, expected_);
  }

  std::optional<CallerMemory> memory_;
  std::optional<CompiledModule> module_;
  std::vector<float> expected_ = std::vector<float>(100);
};

TEST_P(Bind, UpdatesInPlaceBesideItsInput) {
  module_->write("a", {2});
  bind_all({{"x", matrix(0)}, {"y", matrix(3)}});
  EXPECT_EQ(run("axpy"), "");
  EXPECT_EQ(run("axpy"), "");
  expect_matrix(3, [](int i, int j) { return 5 * (10 * i + j) + 3; });
}

TEST_P(Bind, LetsAnOutputReplaceAnInputElementByElement) {
  bind_all({{"x", matrix(0)}, {"b", matrix(50, 0, 1)}, {"c", matrix(0)}});
  EXPECT_EQ(run("add"), "");
  expect_matrix(0, [](int i, int j) { return 10 * i + j + 50 + j; });
}

TEST_P(Bind, TransposesInPlaceIfTheModelSaysSo) {
  bind_all({{"y", matrix(0)}});
  EXPECT_EQ(run("flip_y"), "");
  expect_matrix(0, [](int i, int j) { return 10 * j + i; });
}

TEST_P(Bind, WritesAProductBetweenThePaddingOfItsOutput) {
  bind_all({{"x", matrix(0)}, {"b", matrix(3)}});
  const auto product = [](int i, int j) {
    int total = 0;
    for (int k = 0; k < 3; ++k) total += (10 * i + k) * (10 * k + j + 3);
    return total;
  };
  bind_all({{"d", matrix(51)}});
  EXPECT_EQ(run("both"), "");
  expect_matrix(51, product);
  bind_all({{"d", matrix(55, 1, 10)}});
  EXPECT_EQ(run("both"), "");
  expect_matrix(55, [&](int i, int j) { return product(j, i); });
}

TEST(Outputs, TakeAProductWithNoCopy) {
  Module module = parse("func @f(%a: f32[64,64]) { %c = matmul %a, %a return %c }", "the test");
  run_pipeline(module, {Target::cuda(90)});
  const Program program = Program::of(module, lower_scan);
  ASSERT_EQ(program.entries[0].commands.size(), 1);
  EXPECT_TRUE(std::holds_alternative<Product>(program.entries[0].commands[0].action));
}

TEST_P(Bind, RefusesOverlapsThatDependOnOrder) {
  const auto refusal = AllOf(HasSubstr("the views of c and x overlap"), HasSubstr("order"));
  for (const lmc_view& c : {matrix(1), matrix(22), matrix(0, 1, 10), matrix(20, -10, 1)}) {
    bind_all({{"x", matrix(0)}, {"c", c}});
    EXPECT_THAT(run("add"), refusal);
  }
  bind_all({{"c", matrix(0)}});
  EXPECT_THAT(run("flip"), refusal);
  bind_all({{"c", matrix(50)}, {"d", matrix(50)}});
  EXPECT_THAT(run("both"), HasSubstr("the views of c and d overlap"));
  expect_no_change();
  EXPECT_EQ(run("flip"), "") << "d is no part of it";
  expect_matrix(50, [](int i, int j) { return 10 * j + i; });
}

TEST_P(Bind, FollowsViewsThatChangeBetweenCalls) {
  // More of them than an instance remembers, twice over.
  bind_all({{"b", matrix(0, 1, 10)}, {"c", matrix(70)}, {"d", matrix(75)}});
  for (int call = 0; call < 80; ++call) {
    const int first = call % 40;
    const int pitch = 3 + call % 5;
    bind_all({{"x", matrix(first, pitch)}});
    ASSERT_EQ(run("both"), "");
    for (int i = 0; i < 9; ++i) {
      const int row = first + i / 3 * pitch;
      const int column = 10 * (i % 3);
      expected_[75 + i / 3 * 10 + i % 3] = 3 * row * column + 3 * row + 3 * column + 5;
    }
    expect_matrix(70, [&](int i, int j) { return first + i * pitch + j + i + 10 * j; });
  }
}

TEST_P(Bind, MixesWithTensorsThatAreNotBound) {
  module_->write("b", {1, 1, 1, 2, 2, 2, 3, 3, 3});
  bind_all({{"x", matrix(22, -10, -1)}});
  EXPECT_EQ(run("add"), "");
  EXPECT_EQ(module_->read("c"), Elements({23, 22, 21, 14, 13, 12, 5, 4, 3}));

  const lmc_view view = matrix(0);
  EXPECT_THAT(message(lmc_write(module_->instance(), "x", &view)), HasSubstr("x is bound"));
  EXPECT_EQ(message(lmc_bind(module_->instance(), "x", nullptr)), "");
  EXPECT_EQ(run("add"), "");
  EXPECT_EQ(module_->read("c"), module_->read("b"));
}

TEST_P(Bind, NamesTheTensorOfABadViewAndKeepsTheLastOne) {
  bind_all({{"x", matrix(0)}, {"c", matrix(50)}});
  const auto refuses = [&](const char* reason, auto spoil) {
    lmc_view view = matrix(70);
    spoil(view);
    EXPECT_THAT(bind("c", view), AllOf(HasSubstr("cannot bind c: "), HasSubstr(reason)));
  };
  refuses("the tensor is f32[3,3], and the view is f32[2,3]", [](auto& v) { v.shape[0] = 2; });
  refuses("only lmc_write converts", [](auto& v) { v.dtype = LMC_F16; });
  refuses("too small: the view needs bytes 280 to 372 of an allocation of 371",
          [](auto& v) { v.allocation_bytes = 371; });
  refuses("too small: the view needs bytes -8 to", [&](auto& v) { v = matrix(18, -10); });
  refuses("too small to keep the elements", [](auto& v) { v.byte_strides[0] = 8; });
  refuses("too small to keep the elements", [](auto& v) { v.byte_strides[1] = 0; });
  refuses("misaligned: its stride on axis 0 is 42", [](auto& v) { v.byte_strides[0] = 42; });
  refuses("misaligned: its data", [&](auto& v) { v.data = memory_->data() + 2; });
  refuses("past any memory", [](auto& v) { v.byte_strides[0] = INT64_MIN; });
  refuses("data is null", [](auto& v) { v.data = nullptr; });
  refuses("GPU memory", [](auto& v) { v.memory = v.memory == LMC_HOST ? LMC_DEVICE : LMC_HOST; });
  if (GetParam() == kCuda) {
    refuses("too small", [](auto& v) { v.allocation = nullptr, v.byte_strides[0] = 1 << 30; });
  }
  EXPECT_THAT(bind("w", matrix(0)), HasSubstr("cannot bind w: only inputs and outputs"));
  EXPECT_THAT(bind("z", matrix(0)), HasSubstr("no tensor 'z'"));
  EXPECT_EQ(run("flip"), "");
  expect_matrix(50, [](int i, int j) { return 10 * j + i; });
}

INSTANTIATE_TEST_SUITE_P(, Bind, ::testing::Values(kCpu, kCuda),
                         [](const auto& test) { return test.param == kCpu ? "Cpu" : "Gpu"; });

}  // namespace
}  // namespace lmc::testing
