#include "compiler/formats/model_file.h"

#include <gmock/gmock.h>

#include <random>

#include "compiler/formats/text.h"
#include "schema/envelope.h"
#include "schema/model_generated.h"
#include "support/error.h"

namespace lmc {
namespace {

using ::testing::AllOf;
using ::testing::HasSubstr;
using ::testing::StartsWith;
using ::testing::ThrowsMessage;

// Has every kind of attribute, fill and extent.
constexpr std::string_view kText = R"(dim batch = 2
dim steps = 3

property lr = "0.5"

parameter @w : f32[4,4] = uniform(-0.1, 0.1)
parameter @b : f32[4] = normal(0, 2)
state @h : f32[batch,4] = constant(1)
state @seed : i64[] = seed

func @f(%xs: f32[steps+1,batch,4]) {
  %w = load @w : f32[4,4]
  %h = load @h : f32[batch,4]
  %0 = slice %xs axis=0 start=steps-1 : f32[2,batch,4]
  %zero = constant value=-0.0 : f32[batch,4]
  %last, %ys = scan carry(%1 = %h) over(%x = %xs) reverse=1 {
    %2 = matmul %1, %w : f32[batch,4]
    %3 = add %2, %x : f32[batch,4]
    yield carry(%3) emit(%2)
  }
  store @h, %last
  %4 = reduce_sum %ys axes=[0,2] : f32[batch]
  return total = %4, %zero
}
)";

std::string sound_file() { return write_model(parse(kText, "text")); }

std::string flatbuffer_of(const std::string& file) {
  return std::string(unseal(file, FileKind::kModel, "m.fbs").flatbuffer);
}

/// Anyone can compute the checksum, so what lies behind it must be checked too.
std::string sealed(flatbuffers::FlatBufferBuilder& builder,
                   flatbuffers::Offset<model::Model> root) {
  model::FinishModelBuffer(builder, root);
  return seal({{reinterpret_cast<const char*>(builder.GetBufferPointer()), builder.GetSize()}});
}

template <class Edit>
std::string edited(const Edit& edit) {
  const auto stored = model::UnPackModel(flatbuffer_of(sound_file()).data());
  edit(*stored);
  flatbuffers::FlatBufferBuilder builder;
  return sealed(builder, model::Model::Pack(builder, stored.get()));
}

model::NodeT& node(model::ModelT& stored, size_t index) {
  return *stored.functions[0]->body->nodes.at(index);
}

void expect_refused(const std::string& file, const std::string& reason) {
  EXPECT_THAT([&] { read_model(file, "m.fbs"); },
              ThrowsMessage<Error>(AllOf(StartsWith("m.fbs"), HasSubstr(reason))));
}

/// Any other exception, such as an InternalError, fails the test.
bool is_accepted(const std::string& file) {
  Module module;
  try {
    module = read_module(file, "m");
  } catch (const Error&) {
    return false;
  }
  const std::string text = print(module);
  EXPECT_EQ(print(parse(text, "printed")), text);
  return true;
}

TEST(ModelFile, KeepsEverything) {
  const std::string file = sound_file();
  const Module module = read_model(file, "m.fbs");
  EXPECT_EQ(print(module), kText);
  EXPECT_EQ(write_model(module), file);
}

TEST(ModelFile, IsToldFromTextByContent) {
  EXPECT_EQ(print(read_module(sound_file(), "m.lmir")), kText);
  EXPECT_EQ(print(read_module(kText, "m.fbs")), kText);
  expect_refused("", "is empty");
  expect_refused("namespace a;\ntable T {}\n", "the text of a FlatBuffers schema");
}

TEST(ModelFile, NoticesAnyChangedOrMissingByte) {
  const std::string file = sound_file();
  for (size_t i = 0; i < file.size(); ++i) {
    std::string changed = file;
    changed[i] ^= 0x10;
    EXPECT_FALSE(is_accepted(changed)) << "byte " << i;
    EXPECT_FALSE(is_accepted(file.substr(0, i))) << "length " << i;
  }
}

TEST(ModelFile, RefusesANewerFormat) {
  expect_refused(edited([](auto& m) { m.format_version = kFormatVersion + 1; }), "use a newer lmc");
  expect_refused(edited([](auto& m) { node(m, 2).op = "fft"; }), "unknown op \"fft\"");
}

TEST(ModelFile, ChecksWhatLiesBehindTheChecksum) {
  using model::ModelT;
  const std::vector<std::pair<std::string, void (*)(ModelT&)>> faults = {
      {"value 99 is used before", [](ModelT& m) { node(m, 2).operands[0] = 99; }},
      {"is not defined at this point", [](ModelT& m) { node(m, 5).operands[0] = 8; }},
      {"a type is missing", [](ModelT& m) { m.globals[0]->type.reset(); }},
      {"unknown element type 77", [](ModelT& m) { m.globals[0]->type->dtype = model::DType{77}; }},
      {"unknown role 2", [](ModelT& m) { m.globals[0]->role = model::Role{2}; }},
      {"a function's body is missing", [](ModelT& m) { m.functions[0]->body.reset(); }},
      {"needs a body", [](ModelT& m) { node(m, 6).op = "scan"; }},
      {"under 1 names", [](ModelT& m) { m.functions[0]->output_names.pop_back(); }},
      {"is given twice", [](ModelT& m) { m.dimensions[1]->name = "batch"; }},
      {"negative extent", [](ModelT& m) { m.dimensions[0]->extent = -1; }},
      {"too large", [](ModelT& m) { m.dimensions[0]->extent = int64_t{1} << 60; }},
      {"not f32[batch,9]", [](ModelT& m) { node(m, 4).results[0]->type->shape[1]->constant = 9; }},
      {"cannot be named", [](ModelT& m) { node(m, 0).results[0]->name = "w\n#include <x>"; }},
      {"for the compiler alone", [](ModelT& m) { m.functions[0]->name = kRefreshFunction; }},
  };
  for (const auto& [reason, edit] : faults) {
    SCOPED_TRACE(reason);
    expect_refused(edited(edit), reason);
  }
}

TEST(ModelFile, RefusesSharedPartsThatUnfold) {
  flatbuffers::FlatBufferBuilder builder;
  const auto long_text = builder.CreateString(std::string(100'000, 'a'));
  std::vector<flatbuffers::Offset<model::Property>> properties;
  for (int i = 0; i < 1000; ++i) {
    properties.push_back(
        model::CreateProperty(builder, builder.CreateString(strf("p{}", i)), long_text));
  }
  const auto root =
      model::CreateModel(builder, kFormatVersion, 0, builder.CreateVector(properties));
  expect_refused(sealed(builder, root), "unfolds to more than its own size");
}

std::string nested_scans(int depth) {
  std::string text = "func @f(%x: f32[n]) {\n";
  for (int i = 0; i < depth; ++i) text += strf("%r{0} = scan carry(%c{0} = %x) steps=n {{\n", i);
  text += "%r = exp %x yield carry(%r) }\n";
  for (int i = depth - 1; i > 0; --i) text += strf("yield carry(%r{}) }}\n", i);
  return text + "return %r0 }\ndim n = 2";
}

TEST(ModelFile, HoldsTheDeepestScansThatTextDoes) {
  const Module deepest = parse(nested_scans(16), "text");
  EXPECT_EQ(print(read_model(write_model(deepest), "m.fbs")), print(deepest));
  EXPECT_THAT([] { parse(nested_scans(100'000), "text"); },
              ThrowsMessage<Error>(HasSubstr("scans nest more than 16 deep")));
}

TEST(ModelFile, HoldsALargeGraph) {
  std::string text = "func @f(%x: f32[n,n,n,n,n,n,n,n]) { %0 = exp %x\n";
  for (int i = 1; i < 60'000; ++i) text += strf("%{} = exp %{}\n", i, i - 1);
  const Module module = parse(text + "return }\ndim n = 2", "text");
  EXPECT_EQ(read_model(write_model(module), "m.fbs").function("f").body.nodes.size(), 60'000);
}

TEST(ModelFile, IsWrittenOnlyForAModel) {
  const auto expect_unwritten = [](std::string_view text, const std::string& reason) {
    const Module module = parse(text, "text");
    EXPECT_THAT([&] { write_model(module); }, ThrowsMessage<Error>(HasSubstr(reason)));
  };
  expect_unwritten("derived @d : f32[]", "for the compiler alone");
  expect_unwritten("func @f(%x: f32[8,8]) { %y = matmul %x, %x quantized=1 return %y }",
                   "are for the compiler alone");
  expect_unwritten("func @f(%x: f32[8,8]) { %y = matmul %x, %x terms=1 return %y }",
                   "`terms`, are for the compiler alone");
  expect_unwritten("func @f(%x: f32[8,8]) { %y = partial_products %x, %x parts=2 return %y }",
                   "this op is for the compiler alone");
  expect_unwritten("func @f(%x: f32[]) { %y = all_reduce %x return %y }",
                   "this op is for the compiler alone");
  expect_unwritten("func @f(%0: f32[]) { return }", "an input has no name");
  expect_unwritten("state @x : f32[] func @f(%x: f32[]) { return }", "'x' already names");
  expect_unwritten("func @f(%x: f32[]) { return } func @g(%x: f32[2]) { return }",
                   "in @g: 'x' is f32[2] here, but f32[] where first used");
}

/// Some changes are harmless and most are not; a test that saw only one kind would prove little.
template <class Mutate>
void expect_mutations_survive(const Mutate& mutate) {
  constexpr int kTrials = 4000;
  std::mt19937 random(1);
  int accepted = 0;
  for (int i = 0; i < kTrials; ++i) accepted += is_accepted(mutate(random));
  EXPECT_GT(accepted, 0);
  EXPECT_LT(accepted, kTrials);
}

TEST(Mutations, OfAModelFileGiveAModelOrAnError) {
  const std::string flatbuffer = flatbuffer_of(sound_file());
  expect_mutations_survive([&](std::mt19937& random) {
    std::string changed = flatbuffer;
    char& byte = changed[random() % changed.size()];
    byte = static_cast<char>(random() % 2 ? random() : byte + random() % 9 - 4);
    return seal({changed});
  });
}

TEST(Mutations, OfTextGiveAModuleOrAnError) {
  expect_mutations_survive([](std::mt19937& random) {
    const size_t place = random() % kText.size();
    const size_t removed = random() % 4;
    const size_t source = random() % kText.size();
    return std::string(kText).replace(place, removed, kText.substr(source, random() % 4));
  });
}

}  // namespace
}  // namespace lmc
