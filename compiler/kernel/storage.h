#pragma once

#include <map>
#include <unordered_map>
#include <unordered_set>

#include "compiler/analysis/node_kinds.h"
#include "compiler/ir/module.h"
#include "compiler/ir/rewrite.h"
#include "compiler/kernel/memory.h"
#include "compiler/ops/scan.h"

namespace lmc {

/// The globals, inputs and outputs of a plan, by name.
using NamedViews = std::map<std::string, View>;

/// What the kernels' loops are to suit.
enum class Loops {
  kAny,      ///< an element may come from anywhere
  kVectors,  ///< only neighbours in memory load quickly, and every extent is a number
};

/// Decides which values of a function live in memory, and where. Every other value is computed
/// inside each kernel that uses it.
///
/// A value is stored if an opaque op or a reduction makes it, if a library needs it, or if
/// computing it again would cost more than reading it.
class Storage {
 public:
  /// Each of the `joins` is a concat along the first axis. Its operands are made inside it, if they
  /// are scans' stacks or matmuls.
  Storage(Function& function, const NamedViews& named, Memory& memory, Loops loops,
          const Values& joins = {});

  /// Null for a value that is not stored.
  const View* home(Value value) const;
  /// The strided view of an opaque op's operand.
  View view(Value value) const;
  /// The same, or nothing if it is not in memory.
  std::optional<View> find_view(Value value) const;
  /// Whether the node writes straight to a global, as a scatter-add can, or to a carry, as a
  /// product can. It must then run after all that read the old value.
  bool is_in_place(const Node& node) const;

  const View& named(const std::string& name) const { return named_.at(name); }
  Memory& memory() const { return memory_; }
  Loops loops() const { return loops_; }

 private:
  enum class Layout { kStrided, kMatrix, kMatrices, kDense, kAligned /* and dense */ };

  using Places = std::vector<std::pair<Value, View>>;

  /// What inlining a value brings into a kernel.
  struct Cost {
    int operations = 0;
    int depth = 0;  ///< the operations on its longest chain
    int loads = 0;
    bool reads_global = false;
  };

  void place_in_output(Value result, const std::string& output, const Values& inputs);
  void place_pieces(Value whole, const Function& function);
  bool find_places_inside(Value value, const View& place, Places& places) const;
  bool place_stacks_inside(Value value, const View& place);
  void place_in_whole(Value stack);
  void place_like_an_heir(Value stack);
  void place(Region& region, size_t loop_depth);
  void place_opaque(Node& node, size_t loop_depth);
  void place_sums(const Node& node);
  void place_scan(Scan scan, size_t loop_depth);
  void place_emit(Scan scan, size_t index, size_t loop_depth);
  void place_carry(Scan scan, size_t index);
  const Node* product_of_carry(Scan scan, size_t index);
  void place_inlined(Node& node);
  void place_for_vectors(const Node& node);
  bool is_only_copied(Value value) const;
  bool can_update_in_place(const Node& scatter) const;
  void store(Value value);
  void require(Value value, Layout layout);
  void copy_windows_behind(Value value);
  Value base_of(Value value) const;
  std::optional<View> try_view(Value value) const;
  Cost cost_of(Value value) const;
  bool finishes_reduction(Value value);
  void find_sole_reductions(Region& region);

  const NamedViews& named_;
  Memory& memory_;
  const Loops loops_;
  Users users_;
  std::unordered_map<Value, View> homes_;
  std::unordered_map<Value, Cost> costs_;
  std::unordered_map<Value, const Node*> sole_reductions_;
  std::unordered_set<const Node*> in_place_;
  std::unordered_set<Value> replaced_inputs_;  // those that are outputs too, and so act as globals
};

}  // namespace lmc
