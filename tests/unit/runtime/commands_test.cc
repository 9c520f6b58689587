// Products, loops, lanes and launches, in hand-built plans.

#include <cmath>

#include "runtime/core/random.h"
#include "support/format.h"
#include "tests/unit/runtime/harness.h"
#include "tests/unit/runtime/plan_builder.h"

namespace lmc::test {
namespace {

class Commands : public OnDevice {};
RUN_ON(Commands, "cpu", "cuda");
class CpuCommands : public OnDevice {};
RUN_ON(CpuCommands, "cpu");
class GpuCommands : public OnDevice {};
RUN_ON(GpuCommands, "cuda");

struct Shape {
  int64_t m, n, k;
};

/// A matrix inside a larger tensor, whose other elements are sentinels.
struct Framed {
  Framed(int64_t rows, int64_t columns, bool transposed, int64_t margin, double sentinel)
      : transposed(transposed),
        margin(margin),
        pitch((transposed ? rows : columns) + margin),
        values((transposed ? columns : rows) * pitch + 2 * margin, sentinel) {}

  int64_t place(int64_t row, int64_t column) const {
    return margin + (transposed ? column * pitch + row : row * pitch + column);
  }

  plan::MatrixT declare(PlanBuilder& builder, const char* name, DType dtype) const {
    const uint32_t buffer = builder.tensor(name, Role::State, dtype, {std::ssize(values)});
    const int64_t element_bytes = builder.plan.buffers[buffer].size() / std::ssize(values);
    return matrix(view(buffer, margin * element_bytes), dtype, pitch, transposed);
  }

  bool transposed;
  int64_t margin;
  int64_t pitch;
  Values values;
};

/// Holds -1, 0 and 1, so that sums are exact in any order. Reading the frame makes a NaN.
Framed random_matrix(int64_t rows, int64_t columns, bool transposed, int64_t margin) {
  Framed matrix(rows, columns, transposed, margin, std::nan(""));
  for (int64_t i = 0; i < rows * columns; ++i) {
    const auto choice = static_cast<double>(runtime::random_bits(rows, i) % 3);
    matrix.values[matrix.place(i / columns, i % columns)] = choice - 1;
  }
  return matrix;
}

/// Row by row.
Values multiply(Shape shape, const Framed& a, const Framed& b) {
  Values c(shape.m * shape.n);
  const int64_t step = b.place(0, 1) - b.place(0, 0);
  for (int64_t i = 0; i < shape.m; ++i) {
    for (int64_t l = 0; l < shape.k; ++l) {
      const double factor = a.values[a.place(i, l)];
      const double* term = &b.values[b.place(l, 0)];
      double* sum = &c[i * shape.n];
      for (int64_t j = 0; j < shape.n; ++j) sum[j] += factor * term[j * step];
    }
  }
  return c;
}

void check_all_layouts(const std::string& architecture, Shape shape, int64_t margin, DType operands,
                       DType result) {
  const auto [m, n, k] = shape;
  const Values sums = multiply(shape, random_matrix(m, k, false, 0), random_matrix(k, n, false, 0));
  const Framed before(m, n, false, margin, /*sentinel=*/-96);
  Values expected = before.values;
  for (int64_t i = 0; i < m * n; ++i) expected[before.place(i / n, i % n)] = sums[i];

  for (int layout = 0; layout < 4; ++layout) {
    const Framed a = random_matrix(m, k, layout & 1, margin);
    const Framed b = random_matrix(k, n, layout & 2, margin);
    PlanBuilder builder(architecture);
    builder.entry(
        "f", {product(m, n, k, a.declare(builder, "a", operands), b.declare(builder, "b", operands),
                      before.declare(builder, "c", result))});
    const Loaded loaded(builder.file(), /*threads=*/1 + layout % 3);
    loaded.write("a", a.values);
    loaded.write("b", b.values);
    loaded.write("c", before.values);
    loaded.run("f");
    EXPECT_TRUE(loaded.read("c") == expected)
        << strf("m={} n={} k={} margin={} layout={} {} to {}", m, n, k, margin, layout,
                EnumNameDType(operands), EnumNameDType(result));
  }
}

TEST_P(Commands, MultiplyInEveryLayoutAndTouchNothingElse) {
  std::vector<std::pair<DType, DType>> types{{DType::F32, DType::F32}, {DType::F64, DType::F64}};
  if (on_gpu()) types.insert(types.end(), {{DType::F16, DType::F32}, {DType::F16, DType::F16}});
  if (on_gpu() && gpu.architecture >= 80) {
    types.insert(types.end(), {{DType::BF16, DType::F32}, {DType::BF16, DType::BF16}});
  }
  for (const auto& [operands, result] : types) {
    check_all_layouts(architecture, {24, 64, 32}, 0, operands, result);
    for (const Shape shape : {Shape{1, 1, 1},
                              {1, 70, 33},
                              {7, 1, 5},
                              {3, 5, 1},
                              {20, 33, 257},
                              {67, 65, 801},
                              {745, 35, 6},
                              {5, 1100, 9}}) {
      check_all_layouts(architecture, shape, 3, operands, result);
    }
  }
}

Values fractions(int64_t count) {
  Values values(count);
  for (int64_t i = 0; i < count; ++i) values[i] = std::sin(i * i);
  return values;
}

TEST_P(Commands, MultiplyToTheSameBitsWhateverTheThreads) {
  constexpr Shape kShape{97, 210, 450};
  const auto [m, n, k] = kShape;
  PlanBuilder builder(architecture);
  const auto dense = [&](const char* name, int64_t rows, int64_t columns) {
    return Framed(rows, columns, false, 0, 0).declare(builder, name, DType::F32);
  };
  builder.entry("f", {product(m, n, k, dense("a", m, k), dense("b", k, n), dense("c", m, n))});
  const auto result = [&](int threads) {
    const Loaded loaded(builder.file(), threads);
    loaded.write("a", fractions(kShape.m * kShape.k));
    loaded.write("b", fractions(kShape.k * kShape.n));
    loaded.run("f");
    return loaded.read("c");
  };
  const Values alone = result(1);
  for (const int threads : {2, 3, 16}) EXPECT_TRUE(result(threads) == alone) << threads;
}

/// Two layers of three steps. Step t of layer l computes h[3l + t + 1] = h[3l + t] w[l].
constexpr int64_t kWidth = 37;

std::string recurrence(const std::string& architecture) {
  constexpr int64_t kRow = 4 * kWidth;
  PlanBuilder builder(architecture);
  const uint32_t w = builder.tensor("w", Role::Input, DType::F32, {2, kWidth, kWidth});
  const uint32_t h = builder.tensor("h", Role::State, DType::F32, {7, kWidth});
  plan::CommandT step =
      product(1, kWidth, kWidth, matrix(view(h, 0, {3 * kRow, kRow}), DType::F32, kWidth),
              matrix(view(w, 0, {kWidth * kRow}), DType::F32, kWidth),
              matrix(view(h, kRow, {3 * kRow, kRow}), DType::F32, kWidth));
  step.action.AsProduct()->b_is_invariant = true;
  builder.entry("f",
                {loop(2, {loop(3, {step})}), loop(0, {builder.add(1, view(h), view(w), view(w))})});
  return builder.file();
}

TEST_P(Commands, RepackAnInvariantOperandForEachRunOfItsLoop) {
  const Loaded loaded(recurrence(architecture));
  for (const int64_t first_shift : {1, 5}) {
    // Layer l rotates h by first_shift + l places.
    Values w(2 * kWidth * kWidth);
    for (int64_t row = 0; row < 2 * kWidth; ++row) {
      w[row * kWidth + (row + first_shift + row / kWidth) % kWidth] = 1;
    }
    Values h(7 * kWidth);
    h[0] = 9;
    loaded.write("w", w);
    loaded.write("h", h);
    loaded.run("f");
    for (int64_t step = 0, place = 0; step < 6; ++step) {
      place += first_shift + step / 3;
      h[(step + 1) * kWidth + place % kWidth] = 9;
    }
    EXPECT_EQ(loaded.read("h"), h);
  }
}

TEST_P(Commands, WalkBackwardsAndAcrossLanes) {
  PlanBuilder builder(architecture);
  const uint32_t x = builder.tensor("x", Role::State, DType::F32, {4});
  const uint32_t y = builder.tensor("y", Role::Output, DType::F32, {4});
  const uint32_t z = builder.tensor("z", Role::Output, DType::F32, {4});
  const uint32_t twice = builder.scratch(16);
  const auto suffix_sums =
      loop(3, {builder.add(1, view(x, 8, {-4}), view(x, 8, {-4}), view(x, 12, {-4}))});
  builder.entry("f", {on_lane(1, {}, suffix_sums),
                      on_lane(2, {0}, builder.add(4, view(twice), view(x), view(x))),
                      on_lane(0, {1}, builder.add(4, view(y), view(twice), view(x))),
                      on_lane(1, {2}, builder.add(4, view(z), view(y), view(x)))});
  const Loaded loaded(builder.file());
  loaded.write("x", {1, 2, 3, 4});
  loaded.run("f");
  EXPECT_EQ(loaded.read("z"), (Values{40, 36, 28, 16}));
  loaded.run("f");
  EXPECT_EQ(loaded.read("z"), (Values{120, 80, 44, 16}));
}

TEST_P(Commands, SeeEachWriteThatCameBeforeThem) {
  PlanBuilder builder(architecture);
  const uint32_t x = builder.tensor("x", Role::Input, DType::F32, {});
  const uint32_t sum = builder.tensor("sum", Role::State, DType::F32, {});
  builder.entry("f", {loop(50, {builder.add(1, view(sum), view(sum), view(x))})});
  const Loaded loaded(builder.file());
  for (int step = 1; step <= 100; ++step) {
    loaded.write("x", {static_cast<double>(step)});
    loaded.run("f");
  }
  EXPECT_EQ(loaded.read("sum"), Values{50 * 5050});
}

TEST_P(Commands, ReadNanFromPoisonedScratch) {
  PlanBuilder builder(architecture);
  const uint32_t y = builder.tensor("y", Role::Output, DType::F32, {});
  const uint32_t zero = builder.tensor("zero", Role::State, DType::F32, {});
  const uint32_t scratch = builder.scratch(4);
  builder.entry("f", {builder.add(1, view(y), view(scratch), view(zero)),
                      builder.add(1, view(scratch), view(zero), view(zero))});
  const ScopedVariable poison("LMC_POISON_SCRATCH", "1");
  const Loaded loaded(builder.file());
  loaded.run("f");
  loaded.run("f");
  EXPECT_TRUE(std::isnan(loaded.read("y")[0]));
}

TEST_P(CpuCommands, AllocateNothingInAStep) {
  const Loaded loaded(recurrence(architecture), /*threads=*/2);
  const std::vector<float> h(7 * kWidth);
  const Values w(2 * kWidth * kWidth);
  const lmc_view plain = dense_view(h.data(), LMC_F32, {7, kWidth});
  const lmc_view converted = dense_view(w.data(), LMC_F64, {2, kWidth, kWidth});
  const auto step = [&] {
    return !lmc_write(loaded.get(), "h", &plain) && !lmc_write(loaded.get(), "w", &converted) &&
           !lmc_run(loaded.get(), "f") && !lmc_wait(loaded.get());
  };
  ASSERT_TRUE(step());
  const int64_t before = allocation_count();
  ASSERT_TRUE(step());
  EXPECT_EQ(allocation_count(), before);
}

/// @f doubles x, in blocks that claim to wait for each other.
std::string co_resident_plan(const std::string& architecture, int64_t blocks, uint32_t cluster) {
  PlanBuilder builder(architecture);
  const uint32_t x =
      builder.tensor("x", Role::State, DType::F32, {blocks}, plan::Fill::Constant, 1);
  builder.entry("f", {builder.add(blocks, view(x), view(x), view(x))});
  plan::KernelT& kernel = *builder.plan.kernels[0];
  kernel.shared_bytes = 60 << 10;
  kernel.cluster = cluster;
  kernel.co_resident = true;
  return builder.file();
}

TEST_P(GpuCommands, LaunchCoResidentBlocksOnlyIfTheyFit) {
  for (const uint32_t cluster : {1, 8, 16}) {
    if (cluster > 1 && gpu.architecture != 90) continue;
    const Loaded loaded(co_resident_plan(architecture, 32, cluster));
    loaded.run("f");
    EXPECT_EQ(loaded.read("x"), Values(32, 2));
    EXPECT_CONTAINS(error_of([&] { Loaded(co_resident_plan(architecture, 1 << 16, cluster)); }),
                    "add in @f: its 65536 blocks");
  }
}

TEST_P(GpuCommands, AreRefusedForAnotherArchitecture) {
  EXPECT_CONTAINS(error_of([] { Loaded(PlanBuilder("sm_11").file()); }), "compiled for sm_11");
}

}  // namespace
}  // namespace lmc::test
