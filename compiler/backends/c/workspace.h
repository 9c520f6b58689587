#pragma once

#include <map>
#include <string>
#include <vector>

#include "compiler/kernel/program.h"

namespace lmc::c {

/// The part of the state's struct that a caller does not see.
///
/// C lets no memory change its type, so each element type has a pool of its own for what lasts only
/// during a call. Outputs are made there too, so that a caller may give one the memory of an input.
/// What must last between calls, such as the zeros of a pad, has a member to itself.
class Workspace {
 public:
  /// For a program whose arena is planned.
  explicit Workspace(const Program& program);

  /// False for parameters, for state, and for inputs that nothing writes to.
  bool contains(BufferId buffer) const { return places_.contains(buffer); }
  /// A pointer to the buffer, within a function that starts with `pool_pointers`.
  const std::string& place(BufferId buffer) const { return places_.at(buffer); }

  /// A pointer to an array that lasts between calls.
  std::string keep(DType dtype, int64_t count);
  /// A pointer to floats that nothing else uses until `release_floats`.
  std::string borrow_floats(int64_t count);
  void release_floats() { borrowed_ = 0; }

  /// Statements that find the pools in `state`.
  std::vector<std::string> pool_pointers() const;
  std::vector<std::string> members() const;

 private:
  void add_to_pool(BufferId buffer, DType dtype, int64_t offset, int64_t bytes);

  std::map<BufferId, std::string> places_;
  std::map<DType, int64_t> pool_bytes_{{DType::kF32, 0}};
  std::vector<std::string> lasting_;
  int64_t borrowed_ = 0;  ///< bytes, which follow the pool of floats
  int64_t most_borrowed_ = 0;
};

}  // namespace lmc::c
