#include "compiler/scan/local/gpu/runs.h"

#include <algorithm>
#include <numeric>

namespace lmc {
namespace {

constexpr int64_t kMostBytes = 16;

/// The most elements that a run may have, if its constant offset is a multiple of that.
int64_t longest_run(const Argument& argument, const Index& start) {
  if (!argument.address.is_aligned()) return 1;
  int64_t length = std::gcd(kMostBytes / byte_size(argument.dtype), known_factor(start.constant));
  for (const auto& term : start.terms) length = std::gcd(length, known_factor(term.second));
  return length;
}

}  // namespace

std::vector<std::vector<size_t>> find_runs(const ScalarGraph& graph,
                                           const std::vector<Access>& accesses) {
  std::map<std::pair<int64_t, Index>, std::map<int64_t, size_t>> by_start;
  std::vector<std::vector<size_t>> runs;
  for (size_t i = 0; const auto& [argument, index] : accesses) {
    const int64_t offset = index.constant.constant();
    if (!by_start[{argument, index + -offset}].emplace(offset, i).second) runs.push_back({i});
    ++i;
  }
  for (const auto& [start, by_offset] : by_start) {
    const int64_t longest = longest_run(graph.arguments()[start.first], start.second);
    for (auto next = by_offset.begin(); next != by_offset.end();) {
      const int64_t first = next->first;
      int64_t length = 1;
      const auto has_all = [&, &known = by_offset](int64_t count) {
        return std::distance(next, known.lower_bound(first + count)) == count;
      };
      while (2 * length <= std::gcd(longest, first) && has_all(2 * length)) length *= 2;
      std::vector<size_t>& run = runs.emplace_back();
      while (std::ssize(run) < length) run.push_back(next++->second);
    }
  }
  return runs;
}

}  // namespace lmc
