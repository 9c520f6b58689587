#include "compiler/ir/graph.h"

#include <algorithm>
#include <unordered_set>

#include "compiler/ir/op_def.h"
#include "support/error.h"

namespace lmc {
namespace {

using Definitions = std::vector<std::unique_ptr<Definition>>;

void renumber(Definitions& definitions) {
  for (size_t i = 0; i < definitions.size(); ++i) definitions[i]->index = i;
}

Value insert_value(Definitions& definitions, Values& values, Definition definition) {
  const size_t index = definition.index;
  if (index > values.size()) throw InternalError("no place {} among {}", index, values.size());
  definitions.insert(definitions.begin() + index,
                     std::make_unique<Definition>(std::move(definition)));
  values.insert(values.begin() + index, Value(definitions[index].get()));
  if (index + 1 < values.size()) renumber(definitions);
  return values[index];
}

void erase_value(Definitions& definitions, Values& values, size_t index) {
  if (index >= values.size()) throw InternalError("no value {} among {}", index, values.size());
  definitions.erase(definitions.begin() + index);
  values.erase(values.begin() + index);
  renumber(definitions);
}

// What a value is computed from. An argument of a body comes from the operand in its place.
Values sources(Value value) {
  if (value.node()) return value.node()->operands;
  const Node* owner = value.region()->owner;
  if (owner && value.index() < owner->operands.size()) return {owner->operand(value.index())};
  return {};
}

std::string nearest_name(Value value) {
  constexpr size_t kSearchLimit = 256;
  Values queue{value};
  for (size_t i = 0; i < queue.size() && i < kSearchLimit; ++i) {
    if (!queue[i].name().empty()) return queue[i].name();
    for (Value source : sources(queue[i])) {
      if (source) queue.push_back(source);
    }
  }
  return {};
}

template <class T>
const T* find_attribute(const Node& node, std::string_view name) {
  const auto found = node.attributes.find(name);
  if (found == node.attributes.end()) throw Error("{}: needs the attribute '{}'", node, name);
  return std::get_if<T>(&found->second);
}

template <class T>
const T& get_attribute(const Node& node, std::string_view name, std::string_view kind) {
  if (const T* value = find_attribute<T>(node, name)) return *value;
  throw Error("{}: the attribute '{}' must be {}", node, name, kind);
}

}  // namespace

Definition& Value::defined() const {
  if (!definition_) throw Error("a Value is empty: nothing was assigned to it");
  return *definition_;
}

Node* Value::made_by(const OpDef& op) const { return node() && node()->is(op) ? node() : nullptr; }

Value Value::named(std::string name) const {
  defined().name = std::move(name);
  return *this;
}

std::string to_string(Value value) {
  if (!value) return "an empty Value";
  if (!value.name().empty()) return "%" + value.name();
  const std::string maker =
      value.node() ? std::string(value.node()->op_name()) : strf("argument {}", value.index());
  const std::string origin = nearest_name(value);
  return origin.empty() ? maker : strf("{} of %{}", maker, origin);
}

Attribute to_attribute(const Dim& dim) { return dim.is_static() ? Attribute(dim.extent()) : dim; }

bool same_attributes(const Attributes& a, const Attributes& b) {
  return std::ranges::equal(a, b, [](const auto& first, const auto& second) {
    const auto& [name, x] = first;
    const auto& [other_name, y] = second;
    if (name != other_name || x.index() != y.index()) return false;
    if (const auto* number = std::get_if<double>(&x))
      return same_bits(*number, std::get<double>(y));
    if (const auto* numbers = std::get_if<std::vector<double>>(&x))
      return std::ranges::equal(*numbers, std::get<std::vector<double>>(y), same_bits);
    return x == y;
  });
}

Node::Node(const OpDef& op, Values operands, Attributes attributes, Region* parent)
    : operands(std::move(operands)), attributes(std::move(attributes)), op_(&op), parent_(parent) {
  for (auto& [name, attribute] : this->attributes) {
    if (const Dim* dim = std::get_if<Dim>(&attribute)) attribute = to_attribute(*dim);
  }
}

Node::~Node() = default;

std::string_view Node::op_name() const {
  return attributes.empty() && !op_->plain_name.empty() ? op_->plain_name : op_->name;
}

Value Node::insert_result(size_t index, Type type) {
  return insert_value(definitions_, results_, {std::move(type), {}, this, parent_, index});
}

void Node::erase_result(size_t index) { erase_value(definitions_, results_, index); }

int64_t Node::integer(std::string_view attribute) const {
  const Dim* dim = find_attribute<Dim>(*this, attribute);
  if (dim && (dim->is_static() || dim->bounds())) return dim->extent();
  return get_attribute<int64_t>(*this, attribute, "an integer");
}

Number Node::exact(std::string_view attribute) const {
  const Dim* dim = find_attribute<Dim>(*this, attribute);
  if ((dim && (dim->is_static() || dim->bounds())) || find_attribute<int64_t>(*this, attribute)) {
    return integer(attribute);
  }
  return get_attribute<double>(*this, attribute, "a number");
}

Dim Node::dim(std::string_view attribute) const {
  if (const auto* integer = find_attribute<int64_t>(*this, attribute)) return *integer;
  return get_attribute<Dim>(*this, attribute, "an extent");
}

const std::string& Node::text(std::string_view attribute) const {
  return get_attribute<std::string>(*this, attribute, "a string");
}

const Axes& Node::axes(std::string_view attribute) const {
  return get_attribute<Axes>(*this, attribute, "a list of axes");
}

std::string to_string(const Node& node) {
  for (Value result : node.results()) {
    if (!result.name().empty()) return strf("{} %{}", node.op_name(), result.name());
  }
  return node.results().empty() ? std::string(node.op_name()) : to_string(node.result());
}

Value Region::add_argument(Type type, std::string name) {
  return insert_argument(arguments_.size(), std::move(type), std::move(name));
}

Value Region::insert_argument(size_t index, Type type, std::string name) {
  return insert_value(definitions_, arguments_,
                      {std::move(type), std::move(name), nullptr, this, index});
}

void Region::erase_argument(size_t index) { erase_value(definitions_, arguments_, index); }

Node& Region::insert(std::list<Node>::iterator before, const OpDef& op, Values operands,
                     Attributes attributes) {
  const auto node = nodes.emplace(before, op, std::move(operands), std::move(attributes), this);
  node->position_ = node;
  return *node;
}

bool Region::defines(Value value) const {
  const Region* region = value.region();
  while (region != this && region->owner) region = region->owner->parent();
  return region == this;
}

Values captures(const Region& region) {
  Values captured;
  std::unordered_set<Value> seen;
  const auto note = [&](const Values& used) {
    for (Value value : used) {
      if (!region.defines(value) && seen.insert(value).second) captured.push_back(value);
    }
  };
  for (const Node& node : region.nodes) note(inputs(node));
  note(region.yields);
  return captured;
}

Values inputs(const Node& node) {
  Values used = node.operands;
  if (node.body) {
    for (Value captured : captures(*node.body)) used.push_back(captured);
  }
  return used;
}

}  // namespace lmc
