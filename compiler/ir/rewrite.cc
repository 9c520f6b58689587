#include "compiler/ir/rewrite.h"

#include <algorithm>

#include "compiler/ir/op_def.h"
#include "compiler/ir/origin.h"
#include "support/error.h"

namespace lmc {
namespace {

thread_local InsertionPoint* innermost = nullptr;

void redirect(Values& values, const ValueMap& map) {
  for (Value& value : values) value = lookup(map, value);
}

void clone_body(const Region& body, Node& owner, ValueMap& map) {
  owner.body = std::make_unique<Region>();
  Region& copy = *owner.body;
  copy.owner = &owner;
  for (Value argument : body.arguments()) {
    map[argument] = copy.add_argument(argument.type(), argument.name());
  }
  const InsertionPoint inside(copy);
  for (const Node& node : body.nodes) clone(node, map);
  copy.yields = body.yields;
  redirect(copy.yields, map);
}

class Rewriter {
 public:
  explicit Rewriter(const Rule& rule) : rule_(rule) {}

  void run(Region& region) {
    for (auto next = region.nodes.begin(); next != region.nodes.end();) {
      const auto node = next++;
      redirect(node->operands, replacements_);
      if (node->body) run(*node->body);
      const InsertionPoint before(region, node);
      const Origin origin(*node);
      if (const std::optional<Values> values = rule_(*node)) {
        record(*node, *values);
        replaced_.splice(replaced_.end(), region.nodes, node);
      }
    }
    redirect(region.yields, replacements_);
  }

  bool changed() const { return !replaced_.empty(); }

 private:
  void record(const Node& node, const Values& values) {
    if (values.size() != node.results().size()) {
      throw InternalError("{} has {} results, but {} replace them", node, node.results().size(),
                          values.size());
    }
    for (Value result : node.results()) {
      const Value value = lookup(replacements_, values[result.index()]);
      if (value && value.name().empty()) value.named(result.name());
      replacements_[result] = value;
    }
  }

  const Rule& rule_;
  ValueMap replacements_;
  std::list<Node> replaced_;  // kept to the end, so that no new value gets the address of a key
};

void add_users(Region& region, Users& users) {
  for (Node& node : region.nodes) {
    for (Value operand : node.operands) users[operand].push_back(&node);
    if (node.body) add_users(*node.body, users);
  }
  for (Value value : region.yields) users[value].push_back(nullptr);
}

}  // namespace

InsertionPoint::InsertionPoint(Region& region) : InsertionPoint(region, region.nodes.end()) {}

InsertionPoint::InsertionPoint(Node& node) : InsertionPoint(*node.parent(), node.position()) {}

InsertionPoint::InsertionPoint(Region& region, std::list<Node>::iterator before)
    : region_(&region), before_(before), outer_(innermost) {
  innermost = this;
}

InsertionPoint::~InsertionPoint() { innermost = outer_; }

InsertionPoint InsertionPoint::after(Value value) {
  Region& region = *value.region();
  return {region, value.node() ? std::next(value.node()->position()) : region.nodes.begin()};
}

InsertionPoint& InsertionPoint::current() {
  if (!innermost) throw Error("ops can be recorded only inside an entry point");
  return *innermost;
}

Node& create(const OpDef& op, Values operands, Attributes attributes,
             std::optional<Type> declared) {
  if (std::ranges::count(operands, Value()) > 0) throw Error("{}: an operand is empty", op.name);
  const InsertionPoint& point = InsertionPoint::current();
  Node& node =
      point.region().insert(point.position(), op, std::move(operands), std::move(attributes));
  node.origin = Origin::of(node);
  try {
    if (declared) node.insert_result(0, std::move(*declared));
    std::vector<Type> types = op.infer(node);
    if (declared) node.erase_result(0);
    for (Type& type : types) node.insert_result(node.results().size(), std::move(type));
  } catch (...) {
    point.region().nodes.erase(node.position());
    throw;
  }
  return node;
}

Value lookup(const ValueMap& map, Value value) {
  const auto found = map.find(value);
  return found == map.end() ? value : found->second;
}

Node& clone(const Node& node, ValueMap& map) {
  const InsertionPoint& point = InsertionPoint::current();
  Node& copy = point.region().insert(point.position(), node.op(), node.operands, node.attributes);
  copy.notes = node.notes;
  copy.origin = node.origin;
  redirect(copy.operands, map);
  if (node.body) clone_body(*node.body, copy, map);
  for (Value result : node.results()) {
    map[result] = copy.insert_result(result.index(), result.type()).named(result.name());
  }
  return copy;
}

void replace_uses(Region& region, const ValueMap& map) {
  for (Node& node : region.nodes) {
    redirect(node.operands, map);
    if (node.body) replace_uses(*node.body, map);
  }
  redirect(region.yields, map);
}

bool rewrite(Region& region, const Rule& rule) {
  Rewriter rewriter(rule);
  rewriter.run(region);
  return rewriter.changed();
}

void walk(Region& region, const std::function<void(Node&)>& visit) {
  for (Node& node : region.nodes) {
    visit(node);
    if (node.body) walk(*node.body, visit);
  }
}

Users find_users(Region& region) {
  Users users;
  add_users(region, users);
  return users;
}

}  // namespace lmc
