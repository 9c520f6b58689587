#pragma once

#include <map>
#include <optional>

#include "compiler/analysis/node_kinds.h"
#include "compiler/ir/graph.h"
#include "compiler/kernel/scalar_graph.h"

namespace lmc {

/// Turns "this element of that tensor" into scalars. This is all there is to fusing a producer
/// into its consumer: an elementwise op applies its pattern, and a movement op maps the index.
class ElementBuilder {
 public:
  explicit ElementBuilder(Memory& memory) : memory_(&memory) {}
  ElementBuilder(const ElementBuilder&) = default;
  ElementBuilder& operator=(const ElementBuilder&) = default;
  virtual ~ElementBuilder() = default;

  ScalarId element(Value value, const Indices& at);

 protected:
  /// Where inlining stops: the element, if it comes from memory or needs more than a formula.
  virtual std::optional<ScalarId> leaf(Value value, const Indices& at) = 0;

  /// `element` that shares nothing with other calls, for while `leaf` gives other answers.
  ScalarId element_apart(Value value, const Indices& at);

  /// An element of `ids` as an index below `limit`. Any other is a fault that names `user`.
  Index checked_index(const Node& user, Value ids, const Indices& at, const Dim& limit);

  /// Which element of a view's operand it is.
  Indices source_of_view(const Node& node, Indices at);

  ScalarGraph graph_;

 private:
  ScalarId inline_node(const Node& node, const Indices& at);
  Index clamped(const Index& index, const Dim& extent);
  Index always_clamped(const Index& index, const Dim& extent);
  ScalarId choose(const Index& index, const Dim& bound, ScalarId below, ScalarId otherwise);
  ScalarId concatenated(const Node& node, const Indices& at);
  ScalarId padded(const Node& node, const Indices& at);
  ScalarId unstaggered(const Node& node, const Indices& at);
  ScalarId looked_up(const Node& node, const Indices& at);

  Memory* memory_;
  std::map<std::pair<const Definition*, Indices>, ScalarId> known_;
};

}  // namespace lmc
