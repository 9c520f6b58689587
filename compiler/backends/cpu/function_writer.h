#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "compiler/backends/scalar_text.h"
#include "compiler/backends/source_writer.h"
#include "compiler/kernel/kernel_source.h"

namespace lmc::cpu {

/// The function around a kernel's body, and the scalars that are in scope in it.
class FunctionWriter {
 protected:
  explicit FunctionWriter(const ScalarGraph& graph);

  template <class... Args>
  void open(std::string_view pattern, const Args&... args) {
    out_.open(pattern, args...);
    outer_scopes_.push_back(defined_);
  }
  void close();

  /// From here on, what depends on these variables is written `count` times: v7_0, v7_1, ...
  void make_copies(uint64_t variables, int count);
  /// Calls `write` once for each copy, while names are those of that copy.
  void for_each_copy(const std::function<void()>& write);

  /// Defines the scalar, or each copy of it.
  void bind(ScalarId id, const std::function<std::string()>& expression);
  void bind(ScalarId id, const std::string& expression);
  /// Defines what the roots need, except what depends on the variables in `later`.
  void define(const std::vector<ScalarId>& roots, uint64_t later = 0);

  /// Opens a plain loop over all values of the variable.
  void open_loop(ScalarId variable);
  /// Opens the vector loop over l in [0, count), where `variable` is first + l, and defines the
  /// roots: outside it where they can be.
  void open_strip(ScalarId variable, const std::string& first, const std::string& count,
                  const std::vector<ScalarId>& roots);
  void write_stores(const std::vector<Store>& stores);

  KernelSource finish(const Formula& tasks);

  const ScalarGraph& graph_;
  std::set<ScalarId> defined_;
  std::set<ScalarId> in_array_;  ///< those with a value for each l
  ScalarText text_;
  SourceWriter out_;
  int copy_ = 0;

 private:
  bool is_copied(ScalarId id) const { return (graph_[id].variables & copied_variables_) != 0; }
  std::string expression(ScalarId id) const;
  /// If the scalar is a random number whose position goes up with `variable`, draws the whole strip
  /// and returns the array's name.
  std::optional<std::string> draw_ahead(ScalarId id, ScalarId variable, const std::string& first,
                                        const std::string& count);

  std::vector<std::set<ScalarId>> outer_scopes_;
  uint64_t copied_variables_ = 0;
  int copies_ = 1;
  int arrays_drawn_ = 0;
};

}  // namespace lmc::cpu
