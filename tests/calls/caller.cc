#include "tests/calls/caller.h"

#include <gtest/gtest.h>

#include "compiler/formats/model_file.h"
#include "compiler/ir/rewrite.h"
#include "compiler/ops/ops.h"
#include "compiler/passes/pass.h"
#include "runtime/core/dtype.h"
#include "support/error.h"
#include "tools/check/deviation.h"
#include "tools/check/stateless_plan.h"
#include "tools/reference/interpreter.h"
#include "tools/reference/samples.h"

namespace lmc::testing {
namespace {

constexpr int64_t kMargin = 4096;
// A NaN too, so that a value read from it shows.
constexpr char kSentinel = '\xFF';
// No tensor has these names.
constexpr const char* kSaved = "the saved block";
constexpr const char* kWorkspaces[] = {"the forward workspace", "the backward workspace"};

int64_t count_of(const Module& module, const std::string& name) {
  const Function& function = module.functions.front();
  const Values& inputs = function.body.arguments();
  const auto input = std::ranges::find(inputs, name, &Value::name);
  const auto output = std::ranges::find(function.output_names, name);
  const Value value =
      input != inputs.end() ? *input : function.body.yields[output - function.output_names.begin()];
  return value.type().elements().evaluate(module.dimensions);
}

}  // namespace

Stateless::Stateless(const Module& module, CompileOptions options, std::set<std::string> later)
    : module(module) {
  options.is_stateless = true;
  options.later = std::move(later);
  Compilation compilation = compile(read_model(write_model(module), "the model"), options);
  explanation = std::move(compilation.explanation);
  plan = load_plan(compilation.plan, "the new plan");
  function = create_function(*plan, /*threads=*/2);
}

Caller::Block::Block(Where where, int64_t bytes, int64_t alignment)
    : start_(kMargin + alignment), bytes_(bytes), memory_(where, start_ + bytes + kMargin) {
  memory_.write(0, std::string(memory_.size(), kSentinel));
}

std::string Caller::Block::read() const {
  const std::string margins = memory_.read(0, start_) + memory_.read(start_ + bytes_, kMargin);
  if (margins.find_first_not_of(kSentinel) != std::string::npos)
    throw Error("a call wrote outside a block of {} bytes", bytes_);
  return memory_.read(start_, bytes_);
}

Caller::Caller(const Stateless& callee, const NamedElements& inputs) : callee_(callee) {
  const lmc_plan* plan = callee.plan.get();
  const Where where = where_tensors_lie(*plan);
  while (const char* name = lmc_plan_bounded_dimension(plan, dimensions_.size()))
    dimensions_.push_back(callee.module.dimensions.at(name));
  check(lmc_function_sizes(callee.function.get(), dimensions_.data(), dimensions_.size(), &sizes));
  blocks_.try_emplace(kSaved, where, sizes.saved_bytes, 256);
  blocks_.try_emplace(kWorkspaces[0], where, sizes.forward_workspace_bytes, 256);
  blocks_.try_emplace(kWorkspaces[1], where, sizes.backward_workspace_bytes, 256);
  for (size_t i = 0; const lmc_tensor_info* info = lmc_plan_tensor(plan, i); ++i) {
    const int64_t bytes = count_of(callee.module, info->name) * runtime::size_of(info->dtype);
    const Block& block = blocks_.try_emplace(info->name, where, bytes, 16).first->second;
    if (info->role == LMC_INPUT) block.write(encode(inputs.at(info->name), info->dtype));
  }
}

void Caller::enqueue(size_t entry, void* stream) const {
  const lmc_call call{.size = sizeof call,
                      .dimensions = dimensions_.data(),
                      .dimension_count = dimensions_.size(),
                      .saved = blocks_.at(kSaved).data(),
                      .workspace = blocks_.at(kWorkspaces[entry]).data(),
                      .stream = stream};
  enqueue_call(*callee_.plan, *callee_.function, entry, call,
               [&](const std::string& name) { return blocks_.at(name).data(); });
}

NamedElements Caller::take_outputs(size_t entry) const {
  const lmc_plan* plan = callee_.plan.get();
  const char* name = lmc_plan_entry_name(plan, entry);
  check(lmc_function_check(callee_.function.get(), /*wait=*/1));

  NamedElements outputs;
  for (size_t i = 0; const lmc_tensor_info* info = lmc_plan_entry_output(plan, name, i); ++i) {
    outputs[info->name] = decode(blocks_.at(info->name).read(), info->dtype);
    blocks_.at(info->name).spoil();
  }
  blocks_.at(kWorkspaces[entry]).spoil();
  return outputs;
}

NamedElements Caller::call(size_t entry) {
  if (entry == 0) blocks_.at(kSaved).spoil();
  std::map<std::string, std::string> before;
  for (const auto& [label, block] : blocks_) before[label] = block.read();
  enqueue(entry);
  NamedElements outputs = take_outputs(entry);
  if (entry == 0) before[kSaved] = blocks_.at(kSaved).read();
  for (const auto& [label, block] : blocks_) {
    if (block.read() != before.at(label)) throw Error("call {} changed {}", entry, label);
  }
  return outputs;
}

Samples::Samples(Module& module) : module_(module) {
  Region& body = module.functions.front().body;
  rewrite(body, [&](Node& node) -> std::optional<Values> {
    if (node.is(kStore)) return Values();
    if (!node.is(kLoad)) return std::nullopt;
    const std::string name = "given." + node.text("global");
    fills_[name] = module.global(node.text("global")).fill;
    return Values{body.add_argument(node.result().type(), name)};
  });
  module.globals.clear();
}

NamedElements Samples::draw(int64_t limit) const {
  NamedElements inputs;
  for (Value input : module_.functions.front().body.arguments()) {
    const std::string& name = input.name();
    const int64_t count = count_of(module_, name);
    const Fill fill = fills_.contains(name) ? fills_.at(name) : Fill{Fill::Kind::kUniform, -1, 1};
    inputs[name] = input.type().is_float()
                       ? sample_floats(name, count, fill.a, fill.b)
                       : sample_integers(name, count, input.dtype() == DType::kBool ? 2 : limit);
  }
  return inputs;
}

std::set<std::string> later_of(const Module& module) {
  const Function& function = module.functions.front();
  std::set<std::string> later;
  for (Value input : function.body.arguments()) {
    if (input.name().starts_with("probe")) later.insert(input.name());
  }
  for (const std::string& output : function.output_names) {
    if (!output.starts_with("result")) later.insert(output);
  }
  return later;
}

void expect_like_interpreter(const Stateless& callee, const NamedElements& inputs,
                             double tolerance) {
  Module module = read_model(write_model(callee.module), "the model");
  run_pass("differentiate", module, {});
  Interpreter interpreter(module);
  for (const auto& [name, elements] : inputs) interpreter.write(name, elements);
  interpreter.run("run");

  Caller caller(callee, inputs);
  const NamedElements results = caller.forward();
  NamedElements all = caller.backward();
  // On a GPU the second call at these addresses makes a graph, and the third replays it.
  for (int repeat = 0; repeat < 2; ++repeat) EXPECT_TRUE(caller.backward() == all);
  for (int repeat = 0; repeat < 2; ++repeat) EXPECT_TRUE(caller.forward() == results);
  EXPECT_TRUE(caller.backward() == all);

  all.insert(results.begin(), results.end());
  EXPECT_EQ(all.size(), module.functions.front().output_names.size());
  for (const auto& [name, elements] : all)
    EXPECT_LE(Deviation::measure(elements, interpreter.read(name)).relative(), tolerance) << name;
}

}  // namespace lmc::testing
