#pragma once

#include <concepts>
#include <functional>
#include <list>
#include <map>
#include <memory>
#include <string>
#include <variant>
#include <vector>

#include "compiler/ir/notes.h"
#include "compiler/ir/type.h"

namespace lmc {

class Node;
class Region;
struct OpDef;

/// What a Value points to. Its node or region owns it.
struct Definition {
  Type type;
  std::string name;  ///< the user's name, or empty; need not be unique
  Node* node;        ///< null for a region's argument
  Region* region;
  size_t index;  ///< among the node's results or the region's arguments
};

/// A handle to an SSA value.
class Value {
 public:
  Value() = default;
  explicit Value(Definition* definition) : definition_(definition) {}

  explicit operator bool() const { return definition_ != nullptr; }
  /// Throws Error for an empty Value.
  const Type& type() const { return defined().type; }
  DType dtype() const { return type().dtype; }
  const Shape& shape() const { return type().shape; }
  int64_t rank() const { return type().rank(); }
  const std::string& name() const { return definition_->name; }
  Node* node() const { return definition_->node; }
  Region* region() const { return definition_->region; }
  size_t index() const { return definition_->index; }
  Definition* definition() const { return definition_; }

  /// The node that makes this value, if it is an `op`; else null.
  Node* made_by(const OpDef& op) const;
  /// Sets the name that errors, dumps and profiles show.
  Value named(std::string name) const;

 private:
  Definition& defined() const;

  Definition* definition_ = nullptr;
};

/// What `==` and `!=` make of two Values. Used as a Value, it compares their elements. Used as a
/// condition, as containers and passes do, it says whether they are one and the same value.
class Comparison {
 public:
  Comparison(Value a, Value b, bool wants_equal) : a_(a), b_(b), wants_equal_(wants_equal) {}

  /// The elementwise ops define this.
  operator Value() const;  // NOLINT(google-explicit-constructor)
  /// A template, so that arithmetic cannot take the condition for a number.
  template <std::same_as<bool> Bool>
  operator Bool() const {  // NOLINT(google-explicit-constructor)
    return (a_.definition() == b_.definition()) == wants_equal_;
  }

 private:
  Value a_;
  Value b_;
  bool wants_equal_;
};

inline Comparison operator==(Value a, Value b) { return {a, b, true}; }
inline Comparison operator!=(Value a, Value b) { return {a, b, false}; }

using Values = std::vector<Value>;

/// "%logits", or for a value with no name, its op and the nearest name that it derives from.
std::string to_string(Value value);

using Attribute = std::variant<int64_t, double, std::string, Axes, Dim, std::vector<double>>;
using Attributes = std::map<std::string, Attribute, std::less<>>;

/// A static extent becomes an integer, so that equal attributes compare equal. Node's constructor
/// sees to this itself.
Attribute to_attribute(const Dim& dim);

/// Compares floats by their bits, so that either set may stand for the other.
bool same_attributes(const Attributes& a, const Attributes& b);

/// One use of an op. Region::insert makes one.
class Node {
 public:
  Node(const OpDef& op, Values operands, Attributes attributes, Region* parent);
  Node(const Node&) = delete;
  Node& operator=(const Node&) = delete;
  ~Node();

  const OpDef& op() const { return *op_; }
  /// As files and messages spell it.
  std::string_view op_name() const;
  bool is(const OpDef& op) const { return op_ == &op; }
  Region* parent() const { return parent_; }
  /// Where it lies among its region's nodes.
  std::list<Node>::iterator position() const { return position_; }

  Value operand(size_t index) const { return operands.at(index); }
  const Values& results() const { return results_; }
  Value result(size_t index = 0) const { return results_.at(index); }
  Value insert_result(size_t index, Type type);
  void erase_result(size_t index);

  bool has(std::string_view attribute) const { return attributes.contains(attribute); }
  /// Throws Error if the attribute is absent or of another kind. A static Dim reads as an integer,
  /// an integer as a Dim, and either as a number.
  int64_t integer(std::string_view attribute) const;
  double number(std::string_view attribute) const { return exact(attribute).nearest(); }
  Number exact(std::string_view attribute) const;
  Dim dim(std::string_view attribute) const;
  const std::string& text(std::string_view attribute) const;
  const Axes& axes(std::string_view attribute) const;

  Values operands;
  Attributes attributes;
  Notes notes;
  std::string origin;            ///< see origin.h; it has no bearing on what the node computes
  std::unique_ptr<Region> body;  ///< of a scan; it may use any value defined before the node

 private:
  friend class Region;

  const OpDef* op_;
  Region* parent_;
  std::list<Node>::iterator position_;
  Values results_;
  std::vector<std::unique_ptr<Definition>> definitions_;
};

/// "matmul %logits"
std::string to_string(const Node& node);

/// Arguments, nodes in an order that defines before it uses, and the values it yields.
class Region {
 public:
  Region() = default;
  Region(const Region&) = delete;
  Region& operator=(const Region&) = delete;

  const Values& arguments() const { return arguments_; }
  Value add_argument(Type type, std::string name = {});
  Value insert_argument(size_t index, Type type, std::string name = {});
  void erase_argument(size_t index);

  /// Adds a node that has no results yet.
  Node& insert(std::list<Node>::iterator before, const OpDef& op, Values operands,
               Attributes attributes);

  /// Whether the value is defined here or in a region nested in this one.
  bool defines(Value value) const;

  std::list<Node> nodes;
  Values yields;
  Node* owner = nullptr;  ///< null for a function's body

 private:
  Values arguments_;
  std::vector<std::unique_ptr<Definition>> definitions_;
};

/// The values from outside that a region uses, in order of first use.
Values captures(const Region& region);
/// A node's operands, then what its body captures.
Values inputs(const Node& node);

}  // namespace lmc

template <>
struct std::hash<lmc::Value> {
  size_t operator()(lmc::Value value) const { return std::hash<void*>()(value.definition()); }
};
