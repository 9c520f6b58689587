#include "compiler/analysis/scan_form.h"

#include <gmock/gmock.h>

#include "compiler/formats/text.h"

namespace lmc {
namespace {

using testing::ElementsAre;

/// For each axis of the first carry, the name of the value where its indices meet.
std::vector<std::string> meetings_of(std::string_view text) {
  Module module = parse(text, "a test");
  const ScanForm form(Scan(module.functions.front().body.nodes.back()));
  std::vector<std::string> names;
  for (const Node* node : form.meetings.front()) names.push_back(node ? node->result().name() : "");
  return names;
}

TEST(ScanForm, RowsAndHeadsNeverMeet) {
  EXPECT_THAT(meetings_of(R"(func @f(%h0: f32[8,4,16], %r: f32[4,16,16]) {
    %last = scan carry(%h = %h0) steps=9 {
      %mixed = contract %h, %r subscripts="bhk,hkn->hbn"
      %back = transpose %mixed permutation=[1,0,2]
      %next = tanh %back
      yield carry(%next)
    }
    return %last
  })"),
              ElementsAre("", "", "mixed"));
}

TEST(ScanForm, AxesMeetThroughLaterSteps) {
  EXPECT_THAT(meetings_of(R"(func @f(%h0: f32[8,8]) {
    %first, %second = scan carry(%h = %h0, %c = %h0) steps=9 {
      %turned = transpose %c permutation=[1,0]
      yield carry(%turned, %h)
    }
    return %first
  })"),
              ElementsAre("turned", "turned"));
}

TEST(ScanForm, KnowsWhichOperandsAreFixed) {
  Module module = parse(R"(func @f(%h0: f32[8,8], %r: f32[8,8]) {
    %last = scan carry(%h = %h0) steps=9 {
      %fixed = matmul %r, %h
      %changing = matmul %fixed, %h
      %total = reduce_sum %changing axes=[1]
      %next = broadcast %total : f32[8,8]
      yield carry(%next)
    }
    return %last
  })",
                        "a test");
  const ScanForm form(Scan(module.functions.front().body.nodes.back()));
  std::vector<std::string> weights;
  for (const ScanForm::Mixing& each : form.mixings)
    weights.push_back(each.weights ? each.weights.name() : "");
  EXPECT_THAT(weights, ElementsAre("r", "", ""));
}

}  // namespace
}  // namespace lmc
