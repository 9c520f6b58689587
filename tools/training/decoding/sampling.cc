#include "tools/training/decoding/sampling.h"

#include <algorithm>
#include <cmath>

#include "support/error.h"

namespace lmc {

Continuation Sampling::run(Session& session, const std::vector<int32_t>& prompt,
                           const Vocabulary& vocabulary) const {
  const lmc_tensor_info& input = session.tensor("predict.token");
  if (input.bytes != sizeof(int32_t)) throw Error("'predict.token' must hold one i32");
  session.write_scalar("sample.temperature", temperature);
  session.write_scalar("sample.top_k", std::min(top_k, vocabulary.size()));
  session.write_scalar("sample.top_p", top_p);
  for (const int32_t& id : prompt) {
    session.write_tokens(input, &id);
    session.run("predict");
  }
  Continuation drawn;
  for (int64_t ended = 0; ended < lines && std::ssize(drawn.ids) < max_tokens;) {
    session.run("sample");
    drawn.ids.push_back(static_cast<int32_t>(session.read_scalar("predict.token")));
    drawn.log_probability += session.read_scalar("sample.log_probability");
    if (std::isnan(drawn.log_probability)) {
      throw Error("the probabilities are NaN: the weights hold NaN or huge values");
    }
    if (drawn.ids.back() == vocabulary.id(kEndOfLine)) ++ended;
    session.run("predict");
  }
  return drawn;
}

}  // namespace lmc
