#include "tests/fuzz/seeds.h"

#include <algorithm>
#include <cstring>
#include <filesystem>

#include "compiler/formats/model_file.h"
#include "compiler/formats/text.h"
#include "runtime/core/safetensors.h"
#include "schema/envelope.h"
#include "schema/plan_generated.h"
#include "support/error.h"
#include "support/files.h"
#include "tools/training/checkpoints/checkpoint.h"

namespace lmc::fuzz {
namespace {

namespace fs = std::filesystem;
using namespace std::string_literals;

std::vector<fs::path> test_files(std::string_view folder, std::string_view extension) {
  std::vector<fs::path> paths;
  for (const fs::path& path : fs::recursive_directory_iterator(fs::path(LMC_TESTS) / folder)) {
    if (path.extension() == extension) paths.push_back(path);
  }
  std::ranges::sort(paths);
  return paths;
}

std::string without_header_size(std::string file) {
  uint64_t size = 0;
  std::memcpy(&size, file.data(), sizeof size);
  return file.erase(0, sizeof size).insert(size, 1, '\0');
}

}  // namespace

Inputs text_ir_seeds() {
  Inputs seeds;
  for (const fs::path& path : test_files("lit", ".lmir")) {
    try {
      seeds.push_back(print(read_model(write_model(load_module(path)), "a seed")));
    } catch (const Error&) {
      continue;  // a test of an error, or of a later stage
    }
  }
  return seeds;
}

Inputs model_seeds() {
  Inputs seeds;
  for (const std::string& text : text_ir_seeds()) {
    const std::string file = write_model(parse(text, "a seed"));
    seeds.emplace_back(unseal(file, FileKind::kModel, "a seed").flatbuffer);
  }
  return seeds;
}

std::string packed(const plan::PlanT& plan) {
  flatbuffers::FlatBufferBuilder builder;
  FinishPlanBuffer(builder, CreatePlan(builder, &plan));
  return {reinterpret_cast<const char*>(builder.GetBufferPointer()), builder.GetSize()};
}

// The reader passes over code and the model, and most mutations would be lost in them.
Inputs plan_seeds() {
  Inputs seeds;
  for (const fs::path& path : test_files("fixtures", ".plan")) {
    const std::string file = read_file(path);
    const auto plan = plan::UnPackPlan(unseal(file, FileKind::kPlan, "a seed").flatbuffer.data());
    plan->model.resize(1);
    for (const auto& binary : plan->binaries) binary->code.resize(1);
    seeds.push_back(packed(*plan));
  }
  return seeds;
}

Inputs onnx_seeds() {
  Inputs seeds;
  for (const fs::path& path : test_files(".", ".onnx")) seeds.push_back(read_file(path));
  return seeds;
}

Inputs safetensors_seeds() {
  const std::vector<runtime::StoredTensor> tensors{{"a.weight", LMC_F16, {2, 2}, "01234567"},
                                                   {"count", LMC_I32, {}, "0123"},
                                                   {"none", LMC_BOOL, {3, 0}, ""}};
  return {without_header_size(runtime::write_safetensors(tensors, {{"format", "pt"}}))};
}

Inputs checkpoint_seeds() {
  RunSetup setup{.model = R"(property lr = "0.5" property schedule = "plateau" state @s : i32[])",
                 .vocabulary = "<eos>\n<unk>\n"};
  setup.flags.split = {{8, 1, 1}};
  setup.flags.precision = Precision::kF32;
  setup.flags.scan = ScanStrategy::kAuto;
  setup.flags.epochs = 3;
  const Figures figures{{"loss", 2}, {"perplexity", 7.4}};
  const RunState state{.step = 9,
                       .batch = 2,
                       .history = {{1, 7, 0.5, figures, figures, {140, 0.25}}},
                       .curve = {{{0.5, 9, 4}, {1, 6, 3}}}};
  const std::vector<runtime::StoredTensor> tensors{{"s", LMC_I32, {}, "0123"}};
  return {without_header_size(write_checkpoint(setup, state, tensors))};
}

Inputs text_seeds() {
  return {"The cat\tsat\r\n\r\non\u00a0a CAFE\u0301 \u1112\u1161\rmat", "\xEF\xBB\xBF\u0130 b\n",
          "\xFF\xFE\xE9\0 \0\x3D\xD8\0\xDE\n\0"s, "\0\0\xFE\xFF\0\0\0x\0\0\0\n"s,
          "\x1F\x8B\x08\0\0\0\0\0\x02\x03\x4B\x54\x48\xE2\xE5\x02\0\xC3\x8E\x6A\xDC\x05\0\0\0"s};
}

Inputs vocabulary_seeds() { return {"<eos>\n<unk>\ncaf\u00e9\r\n \n\t\n the \n\n"}; }

Inputs table_seeds() {
  return {("Sales\n\ndate;y;note;x\n2024-01-02;1.234,5;\"a;\"\"b\";\u22123\n"
           "2024-01-03;2;;4e1\nTotal;3\n"),
          "sep=,\nY,z\n\"1,000.5\",n/a\n+2,#DIV/0!\n3,4\n",
          ("site,Date,Time,y\na,10/29/23,2:00 AM,1\na,10/29/23,2:00 AM,2\n"
           "b,10/31/23,13:05:07.5,NA\nb,12/31/23,0:00,4\n,,,7\n"),
          "y,when\n1,2024-01-02T03:04:05+01:00\n2,2024-01-01T00:00Z\n",
          "unix_time,y\n1700000060,1\n1700000000,2\n",
          "year,month,y\n1999,Dec,1\n2000,Jan,2\n",
          "y\n1\n\"\"\n\n2\n3\n"};
}

Inputs labelled_text_seeds() {
  return {"label\ttext\n\"a\"\t\"it's \"\"so\"\"\"\n\n b \tmore\ttext",
          "Title\nid,review,sentiment\n1,\"a,\nb\",good\n2,c,bad\n",
          "__label__a b c\nd __label__e\n", "a\t\"b\nc\td\te\n"};
}

}  // namespace lmc::fuzz
