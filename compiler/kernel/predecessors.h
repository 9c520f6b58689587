#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

namespace lmc {

/// The earlier commands that are sure to be done when a command starts, by their places in the
/// entry point. A long entry point's are nearly all of them, so those at the front take no room.
class Predecessors {
 public:
  /// Adds a command and its own predecessors. The latest must come first.
  void add(size_t command, const Predecessors& its_own);

  bool contains(size_t command) const;
  /// How many of the entry point's first commands are all here.
  size_t settled() const;
  /// Those that no other here waits for, the latest first. They decide the whole set.
  const std::vector<size_t>& nearest() const { return nearest_; }

 private:
  uint64_t word(size_t index) const;

  size_t full_words_ = 0;
  std::vector<uint64_t> words_;  ///< a bit for each command, after the full words
  std::vector<size_t> nearest_;
};

}  // namespace lmc
