// What the user wrote that a node comes from, so that a message can name it.
#pragma once

#include <string>
#include <string_view>

#include "compiler/ir/graph.h"

namespace lmc {

/// While it lives, the nodes that this thread creates have an origin. Scopes nest.
class Origin {
 public:
  /// A builder function that records several ops, such as "argmax". The outermost one counts.
  explicit Origin(std::string_view function);
  /// That of a node which the new ones replace or differentiate.
  explicit Origin(const Node& node);
  /// Where the user's program is, such as "model.py:41". The innermost one counts.
  static Origin at(std::string place);

  Origin(const Origin&) = delete;
  Origin& operator=(const Origin&) = delete;
  ~Origin();

  /// For a new node: "argmax at model.py:41", "argmax", or nothing.
  static std::string of(const Node& node);

 private:
  Origin(std::string function, std::string place);

  std::string function_;
  std::string place_;
  const Origin* outer_;
};

/// Whether its origin has a line of the user's program.
bool has_place(const Node& node);

/// "argmax at model.py:41", or else as `to_string`, with the origin for the op: "argmax of
/// %logits".
std::string as_written(const Node& node);
std::string as_written(Value value);

}  // namespace lmc
