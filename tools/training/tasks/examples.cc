#include "tools/training/tasks/examples.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "runtime/core/random.h"
#include "support/files.h"
#include "tools/common/console.h"
#include "tools/common/failures.h"
#include "tools/compiling/model/unused_options.h"

namespace lmc {

std::array<int64_t, 2> share_of_file(const RunFlags& flags, Split split, int64_t examples) {
  const std::array<double, 3> shares = shares_of(flags);
  const double for_each_share = static_cast<double>(examples) / (shares[0] + shares[1] + shares[2]);
  // Rounding up leaves neither held-out part empty.
  const auto before = [&](int64_t end, double share) {
    return std::max<int64_t>(end - std::llround(std::ceil(share * for_each_share - 1e-9)), 0);
  };
  const int64_t test = before(examples, shares[2]);
  const std::array<int64_t, 4> cuts{0, before(test, shares[1]), test, examples};
  const auto index = static_cast<size_t>(split);
  return {cuts.at(index), cuts.at(index + 1)};
}

std::vector<int64_t> shuffled(int64_t begin, int64_t end, uint64_t key) {
  std::vector<int64_t> order(end - begin);
  std::iota(order.begin(), order.end(), begin);
  for (size_t i = 1; i < order.size(); ++i) {
    std::swap(order[i], order[runtime::random_bits(key, i) % (i + 1)]);
  }
  return order;
}

void for_each_batch(int64_t begin, int64_t end, int64_t batch,
                    const std::function<void(std::span<const int64_t>, int64_t fresh)>& run) {
  std::vector<int64_t> examples(batch);
  for (int64_t first = begin; first < end; first += batch) {
    for (int64_t i = 0; i < batch; ++i) examples[i] = std::min(first + i, end - 1);
    run(examples, std::min(batch, end - first));
  }
}

int64_t ExampleTask::plan_epoch(const Session& /*session*/, uint64_t key) {
  const auto [begin, end, batch] = training_examples();
  order_ = shuffled(begin, end, key);
  for (size_t i = 0; std::ssize(order_) % batch != 0; ++i) order_.push_back(order_[i]);
  return std::ssize(order_) / batch;
}

Task::Batch ExampleTask::write_batch(Session& session, int64_t index) {
  const int64_t batch = training_examples().batch;
  write_examples(session, std::span(order_).subspan(index * batch, batch));
  return {.items = batch};
}

std::filesystem::path file_to_read(const RunFlags& flags, const std::string& text) {
  if (!text.empty()) return text;
  if (flags.data.empty() && flags.test.empty()) throw UsageError("give a file, with --data FILE");
  return data_file(flags, Split::kTest);
}

void require_one_file(const EvalFlags& flags, World& world) {
  refuse_second_source(flags);
  if (!world.is_alone()) world.require_same(read_file(file_to_read(flags, flags.text)), "data");
}

void require_trained(const Model& model, const std::string& property) {
  if (model.has_weights() && model.property(property)) return;
  throw Error("{} has not been trained: give the folder that `lmrun train` wrote", model.path);
}

void print_figures(const Figures& figures, int64_t examples, const World& world, bool json) {
  if (!std::isfinite(figures.at(0).value)) {
    throw Error("the loss is not finite: the weights or the data hold NaN or huge values");
  }
  JsonObject result;
  add_figures(result, "", figures);
  if (!world.is_alone()) result.add("ranks", world.self().ranks);
  print_result(json ? to_string(result.add("examples", examples))
                    : strf("{} over {}", to_text(figures), counted(examples, "example")));
}

}  // namespace lmc
