#include "tools/training/decoding/beam_search.h"

#include <algorithm>
#include <cmath>
#include <optional>
#include <tuple>
#include <utility>

#include "support/error.h"

namespace lmc {
namespace {

/// One more token for the hypothesis in row `parent`.
struct Extension {
  double log_probability = 0;
  int32_t parent = 0;
  int32_t token = 0;

  /// The likeliest first, and of equals the lowest ids.
  friend bool operator<(const Extension& a, const Extension& b) {
    return std::tuple(-a.log_probability, a.parent, a.token) <
           std::tuple(-b.log_probability, b.parent, b.token);
  }
};

/// Row i takes its parent's state, on the device, and reads its token.
void advance(Session& session, const std::vector<Extension>& rows) {
  const lmc_tensor_info& input = session.tensor("beam.tokens");
  std::vector<int32_t> tokens(input.shape[1]);
  std::vector<int32_t> parents(input.shape[1]);
  std::ranges::transform(rows, tokens.begin(), &Extension::token);
  std::ranges::transform(rows, parents.begin(), &Extension::parent);
  session.write_tokens(input, tokens.data());
  const lmc_view view{.data = parents.data(),
                      .memory = LMC_HOST,
                      .dtype = LMC_I32,
                      .rank = 1,
                      .shape = {input.shape[1]},
                      .byte_strides = {sizeof(int32_t)}};
  check(lmc_write(session.instance(), "beam.parents", &view));
  session.run("beam");
}

std::vector<Extension> likeliest_extensions(Session& session,
                                            const std::vector<Continuation>& alive, int64_t count) {
  const std::vector<double> next = session.read("beam.log_probabilities");
  if (std::ranges::any_of(next, [](double x) { return std::isnan(x); })) {
    throw Error("the probabilities are NaN: the weights hold NaN or huge values");
  }
  const int64_t vocab = std::ssize(next) / session.tensor("beam.tokens").shape[1];
  std::vector<Extension> all;
  for (int32_t parent = 0; parent < std::ssize(alive); ++parent) {
    for (int32_t token = 0; token < vocab; ++token) {
      all.push_back({alive[parent].log_probability + next[parent * vocab + token], parent, token});
    }
  }
  const auto last = all.begin() + std::min(count, std::ssize(all));
  std::partial_sort(all.begin(), last, all.end());
  return {all.begin(), last};
}

}  // namespace

Continuation BeamSearch::run(Session& session, const std::vector<int32_t>& prompt) const {
  const lmc_tensor_info& input = session.tensor("beam.tokens");
  if (input.rank != 2 || input.shape[0] != 1) throw Error("'beam.tokens' must be [1, beams]");
  if (width > input.shape[1]) {
    throw Error(
        "--beam {0} is wider than the {1} beams that the model was compiled for\n"
        "  to fix: compile it with `--dim beams={0}`, or give lmrun the model folder",
        width, input.shape[1]);
  }
  session.reset_state("beam.");
  for (const int32_t token : prompt) advance(session, {{.token = token}});

  std::vector<Continuation> alive(1);
  std::optional<Continuation> ended;
  for (int64_t length = 0; length < max_tokens; ++length) {
    std::vector<Extension> rows;
    std::vector<Continuation> extended;
    for (const Extension& extension : likeliest_extensions(session, alive, width)) {
      // A hypothesis only loses probability as it grows.
      if (ended && extension.log_probability <= ended->log_probability) break;
      Continuation next{alive[extension.parent].ids, extension.log_probability};
      next.ids.push_back(extension.token);
      if (extension.token == end_of_line) {
        ended = std::move(next);
      } else {
        extended.push_back(std::move(next));
        rows.push_back(extension);
      }
    }
    alive = std::move(extended);
    if (alive.empty()) break;
    advance(session, rows);
  }
  return ended ? *ended : alive.at(0);
}

}  // namespace lmc
