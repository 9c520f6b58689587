#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include "compiler/backends/scalar_text.h"
#include "compiler/backends/source_writer.h"
#include "compiler/kernel/history.h"

namespace lmc::cuda {

inline constexpr int64_t kMaxVector = 4;

/// Writes a kernel's scalars for a thread that may have several neighbouring elements of an axis.
/// Which points a thread has is left to the derived class.
class VectorWriter {
 public:
  VectorWriter(const VectorWriter&) = delete;
  VectorWriter& operator=(const VectorWriter&) = delete;

 protected:
  VectorWriter(const Kernel& kernel, const History& history, SourceWriter& out);
  ~VectorWriter() = default;

  /// Gives a thread at most that many elements of the last variable.
  void vectorise_last(const std::vector<ScalarId>& variables, int64_t most);
  /// How many values of the scalar a thread has.
  int64_t width(ScalarId id) const;
  /// What makes a statement run for each of them.
  static std::string each(int64_t count);

  /// The roots and what they are computed from, as far as they are not defined yet.
  std::vector<ScalarId> missing(const std::vector<ScalarId>& roots) const;
  void declare(ScalarId id, int64_t trips = 0);
  void assign(ScalarId id, const std::string& expression);
  void define(ScalarId id);
  /// Defines the scalar by loads of `aligned` elements each.
  void load(ScalarId id, int64_t aligned, bool is_streamed, const std::string& address);
  void store(const std::vector<Store>& stores);

  const Kernel& kernel_;
  const ScalarGraph& graph_;
  const History& history_;
  SourceWriter& out_;
  ScalarText text_;
  std::set<ScalarId> defined_;
  std::set<ScalarId> held_;  ///< kept for every trip of their loop

 private:
  std::string trip_subscript(ScalarId id) const;
  int64_t alignment(const Index& index, int argument) const;
  bool is_streamed(int argument) const;
  std::string first_address(const Index& index, int argument) const;

  std::map<ScalarId, int64_t> vectors_;  // the elements that a thread has of each such variable
};

}  // namespace lmc::cuda
