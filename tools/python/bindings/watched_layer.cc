#include "tools/python/bindings/watched_layer.h"

#include <algorithm>

#include "compiler/builder/padding_guard.h"
#include "compiler/builder/ragged.h"
#include "compiler/ir/axis_map.h"
#include "compiler/ir/division.h"
#include "compiler/ir/rewrite.h"
#include "compiler/ops/checks.h"
#include "compiler/ops/scan.h"

namespace lmc::python {
namespace {

bool grows_with(const Dim& dim, const Dim& steps) {
  const std::set<std::string> own = dimensions_in(dim);
  return std::ranges::any_of(steps.terms(), [&](const auto& term) {
    return std::ranges::includes(own, dimensions_in(Dim::product(1, term.first)));
  });
}

int64_t axes_of_steps(Value value, const Dim& steps) {
  return std::ranges::count_if(value.shape(), [&](const Dim& d) { return grows_with(d, steps); });
}

/// Whether more steps would change what the node gives for the earlier ones, or could make it fail.
bool counts_steps(const Node& node, const Dim& steps, const Places& places) {
  for (const auto& [name, attribute] : node.attributes) {
    const Dim* dim = std::get_if<Dim>(&attribute);
    if (dim && grows_with(*dim, steps)) return true;
  }
  const auto has_steps = [&](Value x) { return axes_of_steps(x, steps) > 0; };
  if (std::ranges::none_of(node.operands, has_steps) &&
      std::ranges::none_of(node.results(), has_steps)) {
    return false;
  }
  if (node.results().size() != 1 || axes_of_steps(node.result(), steps) != 1) return true;
  if (places.are_in(node.result())) return false;
  // What is left comes from no input, as a random mask does. A draw goes by its row-major index.
  const bool reads_table =
      has_axis(node, AxisUse::Kind::kIndexed) || (node.is(kSlice) && !has_steps(node.operand(0)));
  return reads_table || node.result().shape()[0] != steps;
}

bool ignores_order(const Node& node) { return node.op().kind == OpKind::kReduction; }

}  // namespace

WatchedLayer::Mark::Mark()
    : region_(InsertionPoint::current().region()),
      last_(region_.nodes.empty() ? nullptr : &region_.nodes.back()) {}

std::vector<Node*> WatchedLayer::Mark::nodes_since() const {
  std::vector<Node*> nodes;
  const auto first = last_ ? std::next(last_->position()) : region_.nodes.begin();
  for (auto node = first; node != region_.nodes.end(); ++node) nodes.push_back(&*node);
  return nodes;
}

WatchedLayer::WatchedLayer(const Layer& layer) : Layer(layer) {}

Value WatchedLayer::run_watched(const Values& states,
                                const std::function<Values(const Values&)>& step) {
  const Mark start;
  outputs_of_run_.push_back(run_on_lists(states, {input}, step, {}));
  for (const Node* node : start.nodes_since()) made_by_run_.insert(node);
  return outputs_of_run_.back();
}

Value WatchedLayer::finish(Value output) {
  if (!options.lengths && !options.resets && !options.reverse) return output;
  const Dim& steps = input.shape()[0];
  Places places(options.lengths ? steps * input.shape()[1] : steps);
  places.add(input);
  for (Value each : outputs_of_run_) places.add(each);
  std::vector<Node*> nodes = start_.nodes_since();
  for (Node* node : nodes) check(*node, places);
  if (!options.lengths || std::ranges::count(outputs_of_run_, output) > 0) return output;

  std::erase_if(nodes, [&](const Node* node) { return made_by_run_.contains(node); });
  if (!nodes.empty()) {
    const InsertionPoint start(*nodes.front());
    PaddingGuard guard(places, within_lengths(steps, options.lengths), {input});
    for (Node* node : nodes) guard.guard(*node);
  }
  return mask_padding(output, options.lengths);
}

void WatchedLayer::check(Node& node, Places& places) const {
  const auto has_places = [&](Value x) { return places.are_in(x); };
  const auto check_count = [&](const Node& each) {
    if (options.lengths && counts_steps(each, input.shape()[0], places)) {
      refuse(each, "depends on the number of steps");
    }
  };
  if (made_by_run_.contains(&node)) {
    if (node.body && std::ranges::any_of(captures(*node.body), has_places)) {
      refuse(node, "reads the whole sequence at each step");
    }
  } else if (node.is(kScan) && std::ranges::any_of(inputs(node), has_places)) {
    refuse(node, "is a loop of its own");
  } else if (places.follow(node) && (options.lengths || options.resets || !ignores_order(node))) {
    refuse(node, options.lengths ? "combines steps or rows" : "combines steps");
  } else {
    check_count(node);
  }
  if (node.body) walk(*node.body, check_count);
}

void WatchedLayer::refuse(const Node& node, std::string_view fault) const {
  throw Error(
      "this cell cannot {}: {} {}\n"
      "  to fix: carry what one step needs of another as a state of layer.run",
      options.lengths  ? "take lengths"
      : options.resets ? "start anew where one sequence follows another in a row"
                       : "run in reverse, as a bidirectional layer needs",
      node, fault);
}

}  // namespace lmc::python
