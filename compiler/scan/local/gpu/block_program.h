#pragma once

#include <deque>
#include <map>
#include <optional>
#include <vector>

#include "compiler/kernel/scalar_graph.h"

namespace lmc {

/// A local nest as one thread of a block sees it: scalar formulas, stores, and loops that carry
/// scalars. It has no barriers yet.
struct BlockProgram {
  struct Write {
    Store store;
    std::optional<ScalarId> condition;
  };

  /// Some stores, or a loop.
  struct Statement {
    std::vector<Write> writes;
    std::optional<size_t> loop;
  };

  struct Carry {
    ScalarId initial;
    ScalarId current;
    ScalarId next;
    ScalarId final;
  };

  struct Loop {
    size_t parent = 0;
    int depth = 0;  ///< 1 for a loop over spans, and more for steps
    ScalarId time = 0;
    Dim steps = 1;
    bool reverse = false;
    std::vector<Carry> carries;
    std::vector<Statement> body;  ///< each after those whose results it needs
  };

  /// Memory of the block's own. It is written once in each iteration of its loop.
  struct Array {
    size_t loop;
    int64_t bytes;
    bool is_multiplied = false;  ///< by tensor cores, which read only shared memory
  };

  /// Starts the pattern of a scalar that another lane has.
  static constexpr std::string_view kShuffle = "__shfl_xor_sync(";

  /// Starts that of a thread's part of a matmul. Its operands are loads from the two arrays.
  static constexpr std::string_view kMatmul = "multiply_tiles<";

  ScalarGraph graph;
  int64_t threads = 0;
  int64_t workers = 0;  ///< the first threads, which run the steps
  ScalarId thread = 0;
  ScalarId worker = 0;
  std::vector<ScalarId> task;       ///< its coordinates in the grid
  std::deque<Loop> loops{1};        ///< the first is the task itself
  std::map<int64_t, Array> arrays;  ///< by their place among the graph's arguments

  Dim blocks() const;
  /// The graph's other arguments.
  std::vector<Argument> parameters() const;
  /// The scalars that it stores, carries or tests.
  std::vector<ScalarId> roots(const Statement& statement) const;
  std::vector<ScalarId> roots(const Loop& loop) const;
};

}  // namespace lmc
