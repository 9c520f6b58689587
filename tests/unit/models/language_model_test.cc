#include <gmock/gmock.h>

#include <cmath>

#include "compiler/formats/model_file.h"
#include "compiler/formats/text.h"
#include "compiler/passes/pass.h"
#include "models/stock.h"
#include "support/error.h"
#include "tools/reference/interpreter.h"
#include "tools/reference/samples.h"

namespace lmc::testing {
namespace {

using ::testing::HasSubstr;
using ::testing::ThrowsMessage;

using Settings = std::map<std::string, std::string>;

TEST(Recipes, AreThoseOfThePaper) {
  const auto expect = [](const char* name, int hidden, int steps, double dropout, double init,
                         int clip, const std::string& decay, int decay_after, int epochs) {
    Module model = record_stock_model(name, {});
    model.functions.remove_if([](const Function& entry) { return entry.name != "train_step"; });
    const std::string text = print(model);
    for (const std::string& line : {
             std::string("dim batch = 20\n"),
             strf("dim steps = {}\ndim vocab = 10000\n", steps),
             strf("decay = \"{}\"\nproperty decay_after = \"{}\"\n", decay, decay_after),
             strf("epochs = \"{}\"\nproperty lr = \"1\"\n", epochs),
             strf("@rnn.weight_hh_l1 : f32[{0},{1}] = uniform(-{2}, {2})", 4 * hidden, hidden,
                  init),
             strf("constant value={}.0 : f32[]", clip),
         }) {
      EXPECT_NE(text.find(line), std::string::npos) << name << " lacks " << line;
    }
    const double bound = std::ceil(dropout * 0x1p24) * 0x1p-24;
    const std::string mask = dropout == 0 ? "= random" : strf("constant value={} :", bound);
    EXPECT_EQ(text.find(mask) != std::string::npos, dropout > 0) << name;
  };
  expect("ptb-small", 200, 20, 0, 0.1, 5, "0.5", 4, 13);
  expect("ptb-medium", 650, 35, 0.5, 0.05, 5, "0.8", 6, 39);
  expect("ptb-large", 1500, 35, 0.65, 0.04, 10, strf("{}", 1 / 1.15), 14, 55);
}

TEST(Recipes, SurviveTheModelFileAndText) {
  for (const std::string& cell : stock_cells()) {
    const std::string file = write_model(record_stock_model("ptb-medium", {{"cell", cell}}));
    EXPECT_TRUE(write_model(read_model(file, cell)) == file) << cell;
    // Text leaves out the nodes' origins.
    const std::string text = print(read_model(file, cell));
    EXPECT_TRUE(print(read_model(write_model(parse(text, cell)), cell)) == text) << cell;
  }
}

TEST(Recipes, StartGainsAtOne) {
  const Module model = record_stock_model("ptb-small", {{"cell", "layer-norm-lstm"}});
  EXPECT_EQ(model.global("rnn.gain_l1").fill, (Fill{Fill::Kind::kConstant, 1}));
}

TEST(Recipes, RefuseBadSettings) {
  for (const auto& [settings, message] : std::vector<std::pair<Settings, std::string>>{
           {{{"cell", "ltsm"}}, "cell must be one of lstm, layer-norm-lstm"},
           {{{"cell", "gla"}, {"heads", "7"}}, "heads=7 does not divide a layer's width, 200"},
           {{{"cell", "gla"}, {"weight_dropout", "0.5"}}, "recurrent weights, not gla"},
           {{{"blocks", "true"}, {"embedding", "8"}}, "as wide as the embedding, 8, not 200"},
           {{{"unit", ""}}, "unit must be one of word, character, not ''"},
           {{{"hidden", "0"}}, "hidden must be a whole number from 1"},
           {{{"hidden", "1.5"}}, "not '1.5'"},
           {{{"hidden", "99999999999999999999"}}, "not '99999999999999999999'"},
           {{{"hidden", "1000000000"}}, "is too large for any machine"},
           {{{"layers", "1000"}}, "layers must be a whole number from 1 to 256"},
           {{{"dropout", "1"}}, "dropout must be a number that is at least 0 and below 1"},
           {{{"lr", "nan"}}, "lr must be a number above 0, not 'nan'"},
           {{{"zoneout", "0.2"}}, "zoneout is for cell=zoneout-lstm alone, not lstm"},
       }) {
    const auto record = [&given = settings] { record_stock_model("ptb-small", given); };
    EXPECT_THAT(record, ThrowsMessage<Error>(HasSubstr(message)));
  }
}

/// A small model in the interpreter. Windows have 3 steps and one column.
class TinyModel : public ::testing::Test {
 protected:
  void start(Settings settings) {
    settings.insert({{"hidden", "4"}, {"batch", "1"}, {"steps", "3"}});
    model = record_stock_model("ptb-small", settings);
    model.dimensions.at("vocab") = 6;
    model.dimensions.at("window") = 3;
    run_pass("differentiate", model, {});
    machine.emplace(model);
    for (const Global& global : model.globals) {
      const int64_t count = global.type.elements().evaluate(model.dimensions);
      if (global.fill.kind == Fill::Kind::kConstant) continue;
      const bool is_seed = global.fill.kind == Fill::Kind::kSeed;
      machine->write(global.name, is_seed ? Elements{1} : sample_floats(global.name, count, -1, 1));
    }
  }

  void train(const Elements& tokens, double rate) {
    machine->write("tokens", tokens);
    machine->write("learning_rate", {rate});
    machine->run("train_step");
  }

  void score(const std::string& entry, const Elements& tokens, double length) {
    machine->write(entry + ".tokens", tokens);
    machine->write(entry + ".length", {length});
    machine->run(entry);
  }

  double loss_token_by_token(const Elements& text) {
    double loss = 0;
    for (size_t i = 0; i + 1 < text.size(); ++i) {
      machine->write("predict.token", {text[i]});
      machine->run("predict");
      loss -= std::log(machine->read("predict.probabilities").at(static_cast<size_t>(text[i + 1])));
    }
    return loss;
  }

  double scalar(const std::string& name) { return machine->read(name).at(0); }

  Module model;
  std::optional<Interpreter> machine;
};

TEST_F(TinyModel, ScoresAStreamInWindowsWithoutDropout) {
  start({{"dropout", "0.5"}});
  for (const std::string entry : {"validate", "evaluate"}) score(entry, {1, 5, 2, 2}, 3);
  const double expected = loss_token_by_token({1, 5, 2, 2, 4, 3});
  for (const std::string entry : {"validate", "evaluate"}) {
    score(entry, {2, 4, 3, 0}, 2);
    EXPECT_NEAR(scalar(entry + ".loss_sum"), expected, 1e-12) << entry;
  }
}

TEST_F(TinyModel, TrainsOnAStreamAndSumsTheLossPerToken) {
  start({});
  train({1, 5, 2, 2}, 0);
  const double first = scalar("loss");
  train({2, 4, 3, 0}, 0);
  EXPECT_NEAR(scalar("train.loss_sum"), first + scalar("loss"), 1e-12);
  EXPECT_NEAR(3 * scalar("train.loss_sum"), loss_token_by_token({1, 5, 2, 2, 4, 3, 0}), 1e-12);
}

TEST_F(TinyModel, CountsTheStepsBeforeItDiverged) {
  start({});
  for (const double rate : {1.0, std::nan(""), 1.0, 1.0}) train({1, 5, 2, 2}, rate);
  EXPECT_TRUE(std::isnan(scalar("train.loss_sum")));
  EXPECT_EQ(scalar("train.finite_steps"), 2);
}

TEST_F(TinyModel, ZoneoutKeepsUnitsAtItsRate) {
  start({{"cell", "zoneout-lstm"},
         {"zoneout", "0.25"},
         {"hidden", "200"},
         {"layers", "1"},
         {"steps", "1"}});
  train({1, 5}, 0);
  // The state starts at zero, so 50 units should still be, give or take 6.
  for (const char* state : {"train.state.h_l0", "train.state.c_l0"}) {
    EXPECT_NEAR(std::ranges::count(machine->read(state), 0.0), 50, 4 * 6) << state;
  }
}

}  // namespace
}  // namespace lmc::testing
