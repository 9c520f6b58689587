// What a plan of two calls keeps in 16 bits.
#include <gmock/gmock.h>

#include "compiler/driver/pipeline.h"
#include "compiler/formats/text.h"
#include "compiler/ir/rewrite.h"
#include "compiler/ops/scan.h"

namespace lmc::testing {
namespace {

using ::testing::Contains;
using ::testing::Each;

struct Types {
  std::vector<DType> read;   ///< by the forward scan
  std::vector<DType> saved;  ///< by it, for the backward one
};

Types types_of(Precision precision) {
  Module module = parse(R"(
    func @call(%h0: f32[8,64], %xs: f32[20,8,64], %w: f32[64,64], %r: f32[64,64], %dy: f32[8,64]) {
      %last = scan carry(%h = %h0) over(%x = %xs) {
        %xw = contract %x, %w subscripts="bk,kn->bn"
        %hr = contract %h, %r subscripts="bk,kn->bn"
        %z = add %xw, %hr
        %gate = sigmoid %z
        %next = multiply %gate, %h
        yield carry(%next)
      }
      %weighted = multiply %last, %dy
      %loss = reduce_sum %weighted axes=[0,1]
      %dw, %dr = gradient %loss, %w, %r
      return %last, %dw, %dr
    })",
                        "the test");
  CompileOptions options{Target::cuda(90), precision, ScanStrategy::kPersistent};
  options.is_stateless = true;
  options.later = {"dy", "dw", "dr"};
  Lowering(module, options).run_through("specialise");
  Types types;
  walk(module.functions.front().body, [&](Node& node) {
    if (!node.is(kScan) || Scan(node).reverse()) return;
    const Scan scan(node);
    for (size_t i = 0; i < scan.sequence_count(); ++i) types.read.push_back(scan.slice(i).dtype());
    for (size_t i = 0; i < scan.emit_count(); ++i) types.saved.push_back(scan.emit(i).dtype());
  });
  return types;
}

TEST(SavedTypes, FollowThePrecision) {
  for (const Precision precision : {Precision::kBF16, Precision::kF16}) {
    const Types types = types_of(precision);
    const DType narrow = short_type_of(precision).value();
    EXPECT_EQ(types.read, std::vector{narrow});
    EXPECT_THAT(types.saved, Contains(narrow).Times(::testing::Ge(2)));
  }
}

TEST(SavedTypes, StayWideInTf32) {
  const Types types = types_of(Precision::kTF32);
  EXPECT_EQ(types.read, std::vector{DType::kF32});
  EXPECT_FALSE(types.saved.empty());
  EXPECT_THAT(types.saved, Each(DType::kF32));
}

}  // namespace
}  // namespace lmc::testing
