// What each op says about itself is true of every node in the cases.
#include <gtest/gtest.h>

#include <set>

#include "compiler/ir/rewrite.h"
#include "compiler/ops/ops.h"
#include "compiler/ops/runs.h"
#include "compiler/passes/pass.h"
#include "support/format.h"
#include "tests/ops/cases/case.h"
#include "tools/reference/interpreter.h"
#include "tools/reference/samples.h"

namespace lmc::testing {
namespace {

constexpr int64_t kMostElements = 2000;

int64_t count(const Type& type) { return type.elements().extent(); }

/// Visits one small node of each op, attributes and types.
void for_each_node(const std::function<void(const Node&)>& visit) {
  Module module;
  for (const Group& group : all_groups()) {
    for (const Case& test_case : group.cases) record(test_case, module);
  }
  run_pass("bind-dimensions", module, {});
  std::set<std::string> seen;
  for (Function& function : module.functions) {
    walk(function.body, [&](const Node& node) {
      if (!node.op().axes || !node.op().gradient) return;
      std::string key = strf("{} {}", node.op_name(), node.result().type());
      for (const Value x : node.operands) {
        if (count(x.type()) == 0 || count(x.type()) > kMostElements) return;
        key += to_string(x.type());
      }
      if (node.op().name != "custom_gradient" && seen.insert(key).second) visit(node);
    });
  }
  EXPECT_GT(seen.size(), 100);
}

/// Records values from fresh inputs, and evaluates them.
class Experiment {
 public:
  /// Integers are zeros, which any table has a row for.
  Value input(const Type& type) {
    const std::string name = strf("x{}", data_.size());
    data_[name] = type.is_float() ? sample_floats(name, count(type), -1, 1) : Elements(count(type));
    return function_.body.add_argument(type, name);
  }

  double largest_difference(Value a, Value b) {
    function_.body.yields = {a, b};
    function_.output_names = {"a", "b"};
    Interpreter interpreter(module_);
    for (const auto& [name, elements] : data_) interpreter.write(name, elements);
    interpreter.run("");
    return worst_error(interpreter.read("a"), interpreter.read("b"), 1);
  }

 private:
  Module module_;
  Function& function_ = module_.functions.emplace_back();
  InsertionPoint point_{function_.body};
  NamedElements data_;
};

Value repeat(const Node& node, const Values& operands) {
  return create(node.op(), operands, node.attributes, node.result().type()).result();
}

TEST(AxisMap, AKeptAxisKeepsItsIndicesApart) {
  for_each_node([](const Node& node) {
    for (size_t i = 0; i < node.operands.size(); ++i) {
      const AxisMap map = axis_map(node, i);
      ASSERT_EQ(std::ssize(map), node.operand(i).rank()) << to_string(node);
      for (int64_t axis = 0; axis < std::ssize(map); ++axis) {
        if (!map[axis].to) continue;
        const int64_t to = map[axis].to.value_or(0);
        const Dim rest = node.operand(i).shape()[axis] - 1;
        ASSERT_EQ(node.result().shape()[to] - 1, rest) << to_string(node);
        if (rest == 0) continue;
        Experiment experiment;
        Values operands;
        for (const Value x : node.operands) operands.push_back(experiment.input(x.type()));
        const Value before = repeat(node, operands);
        const Value is_first = iota({DType::kI32, operands[i].shape()}, axis) == 0;
        operands[i] = select(is_first, experiment.input(operands[i].type()), operands[i]);
        const Value after = repeat(node, operands);
        EXPECT_EQ(
            experiment.largest_difference(slice(before, to, 1, rest), slice(after, to, 1, rest)), 0)
            << to_string(node) << ", axis " << axis << " of operand " << i;
      }
    }
  });
}

TEST(Runs, AllAtOnceAreEachAlone) {
  for_each_node([](const Node& node) {
    if (!can_run_all(node)) return;
    // The bits say which of the first two operands vary.
    for (size_t varying = 1; varying < (node.operands.size() > 1 ? 4U : 2U); ++varying) {
      if (node.is(kGather) && varying != 2) continue;
      Experiment experiment;
      const auto stack = [](Value a, Value b) {
        Shape one = a.shape();
        one.insert(one.begin(), 1);
        const Value first = reshape(a, one);
        return concat({first, reshape(b, one)}, 0);
      };
      Values first, second, both;
      for (size_t i = 0; i < node.operands.size(); ++i) {
        const bool varies = i < 2 && (varying >> i & 1) != 0;
        first.push_back(experiment.input(node.operand(i).type()));
        second.push_back(varies ? experiment.input(first[i].type()) : first[i]);
        both.push_back(varies ? stack(first[i], second[i]) : first[i]);
      }
      const Value expected = stack(repeat(node, first), repeat(node, second));
      const Value actual = run_all({node, 2, both});
      ASSERT_EQ(actual.type(), expected.type()) << to_string(node);
      EXPECT_LT(experiment.largest_difference(actual, expected), 1e-12) << to_string(node);
    }
  });
}

}  // namespace
}  // namespace lmc::testing
