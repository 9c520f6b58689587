// Compiling and training as a program that links the libraries does them.
#include "tools/training/trainer/train.h"

#include <gmock/gmock.h>
#include <unistd.h>

#include <filesystem>

#include "compiler/formats/model_file.h"
#include "models/roles.h"
#include "support/bytes.h"
#include "support/error.h"
#include "support/files.h"
#include "tools/common/console.h"
#include "tools/compiling/plan/make_plan.h"

namespace lmc {
namespace {

namespace fs = std::filesystem;
using models::Role;
using testing::HasSubstr;
using testing::ThrowsMessage;

constexpr int64_t kBatch = 4;
constexpr int64_t kBatches = 5;  // in an epoch

/// Fits w * x + offset to 3 * x + 1, and counts its batches twice. No name implies its role.
Module line_model() {
  Builder model;
  const Dim batch = model.dimension("batch", kBatch);
  model.entry_point("fit", [&](EntryPoint& entry) {
    const Value x = entry.input("x", {DType::kF32, {batch}});
    const Value error = entry.parameter("w", {}, filled_with(0)) * x +
                        entry.parameter("offset", {}, filled_with(1)) - (3 * x + 1);
    entry.output("loss", sum(error * error) / kBatch);
    for (const char* name : {"seen", "seen_in_all"}) {
      const Value count = entry.state(name, {DType::kF32});
      entry.update(count, count + 1);
    }
  });
  declare_role(model, "offset", Role::kConstant);
  declare_role(model, "seen", Role::kEpochState);
  return model.finish();
}

class StopsAtLook : public Caller {
 public:
  explicit StopsAtLook(int look) : looks_left_(look) {}
  bool asks_to_stop() const override { return --looks_left_ <= 0; }

 private:
  mutable int looks_left_;
};

class Libraries : public testing::Test, Console {
 protected:
  Libraries() {
    create_folder(folder_);
    std::vector<float> x(kBatch * kBatches);
    for (size_t i = 0; i < x.size(); ++i) x[i] = 0.1F * static_cast<float>(i);
    const std::vector<runtime::StoredTensor> tensors{{"x", LMC_F32, {std::ssize(x)}, bytes_of(x)}};
    flags_.train = flags_.valid = flags_.test = folder_ / "points.safetensors";
    write_file(flags_.train, runtime::write_safetensors(tensors));
    flags_.model = "the line";
    flags_.model_content = std::make_shared<std::string>(write_model(line_model()));
    flags_.target = "cpu";
    flags_.threads = 1;
    flags_.epochs = 8;
    flags_.settings = {"optimizer=sgd", "lr=0.2"};
    flags_.out = folder_ / "run";
  }
  ~Libraries() override { fs::remove_all(folder_); }

  double in_checkpoint(const std::string& name) const {
    const std::string content = read_file(fs::path(*flags_.out) / kCheckpointFile);
    const std::vector<runtime::StoredTensor> tensors = runtime::read_safetensors(content, "");
    float value = 0;
    find_tensor(tensors, name)->data.copy(reinterpret_cast<char*>(&value), sizeof value);
    return value;
  }

  void write(Stream stream, std::string_view lines) override {
    (stream == Stream::kResults ? results_ : notes_) += lines;
  }

  const fs::path folder_ = fs::temp_directory_path() / strf("lmc-libraries-{}", getpid());
  TrainFlags flags_;
  std::string results_;
  std::string notes_;
  Redirection redirection_{*this};
};

TEST_F(Libraries, MakeAPlanOfAModelInMemory) {
  const PlanRequest request{.flags = {.model = flags_.model,
                                      .model_content = flags_.model_content,
                                      .target = "cpu",
                                      .dimensions = {{"batch", 7}}},
                            .explain = true};
  const MadePlan made = make_plan(Model::open(request.flags), request);
  deliver(made.compilation, request);
  EXPECT_EQ(lmc_plan_dimension(load_plan(made.compilation.plan, "the plan").get(), "batch"), 7);
  EXPECT_THAT(results_, HasSubstr("fit"));
}

TEST_F(Libraries, TrainByTheDeclaredRoles) {
  Caller caller;
  const RunResult result = train(flags_, caller);
  EXPECT_EQ(result.steps, 8 * kBatches);
  EXPECT_LT(result.outcome().test.at(0).value, 1e-6);
  EXPECT_NEAR(in_checkpoint("w"), 3, 1e-3);
  EXPECT_EQ(in_checkpoint("offset"), 1);
  EXPECT_EQ(in_checkpoint("seen"), kBatches);
  EXPECT_EQ(in_checkpoint("seen_in_all"), 8 * kBatches);
  EXPECT_THAT(notes_, HasSubstr("epoch 8/8"));
  EXPECT_EQ(results_, "");
}

TEST_F(Libraries, ResumeARunThatTheCallerStopped) {
  flags_.epochs = 2;  // too few to converge, so that a lost step would show
  Caller caller;
  const double unbroken = train(flags_, caller).last.test.at(0).value;

  flags_.out = folder_ / "stopped";
  StopsAtLook impatient(3);
  EXPECT_THAT([&] { train(flags_, impatient); },
              ThrowsMessage<Error>(HasSubstr("interrupted after step")));
  EXPECT_LT(in_checkpoint("seen_in_all"), 2 * kBatches);
  EXPECT_EQ(train({.resume = flags_.out}, caller).last.test.at(0).value, unbroken);
}

}  // namespace
}  // namespace lmc
