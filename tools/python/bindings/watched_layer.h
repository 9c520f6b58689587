// `Layer::run` follows a layer's direction, lengths and resets. A Python cell cannot see those, so
// what it records around that call has to suit them as it is.
#pragma once

#include <functional>
#include <list>
#include <unordered_set>

#include "compiler/builder/places.h"
#include "models/layer.h"

namespace lmc::python {

/// A layer whose cell starts to record at the insertion point.
class WatchedLayer : public models::Layer {
 public:
  explicit WatchedLayer(const Layer& layer);

  Value run_watched(const Values& states, const std::function<Values(const Values&)>& step);

  /// Takes what the cell returned, and gives the layer's output. With lengths that is zero in the
  /// padding, which reaches no gradient. Throws Error if the cell cannot honour the options.
  Value finish(Value output);

 private:
  /// Tells the nodes that are recorded from now on.
  class Mark {
   public:
    Mark();
    std::vector<Node*> nodes_since() const;

   private:
    Region& region_;
    const Node* last_;
  };

  void check(Node& node, Places& places) const;
  [[noreturn]] void refuse(const Node& node, std::string_view fault) const;

  Mark start_;
  std::unordered_set<const Node*> made_by_run_;
  Values outputs_of_run_;
};

}  // namespace lmc::python
