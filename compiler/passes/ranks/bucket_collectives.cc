#include "compiler/passes/ranks/bucket_collectives.h"

#include <algorithm>

#include "compiler/analysis/dataflow.h"
#include "compiler/ir/rewrite.h"
#include "compiler/ops/collectives.h"
#include "compiler/passes/pass.h"

namespace lmc {
namespace {

// A fast link moves this much in about the time that a collective takes to start.
constexpr int64_t kBucketBytes = 8 << 20;

/// For each node, how many collectives must finish, one after another, before it can run.
using Rounds = std::unordered_map<const Node*, int>;

Rounds find_rounds(const Region& body) {
  Rounds rounds;
  for (const Node& node : body.nodes) {
    int round = 0;
    for (Value input : inputs(node)) {
      const Node* source = input.node();
      if (source) round = std::max(round, rounds.at(source) + (is_collective(*source) ? 1 : 0));
    }
    rounds[&node] = round;
  }
  return rounds;
}

/// Nodes in their order, none of which needs another.
using Bucket = std::vector<Node*>;

std::vector<Bucket> fill_buckets(Region& body, const Rounds& rounds) {
  std::vector<Bucket> buckets;
  int64_t bytes = kBucketBytes;
  for (Node& node : body.nodes) {
    if (!node.is(kAllReduce)) continue;
    if (bytes >= kBucketBytes || rounds.at(buckets.back().back()) != rounds.at(&node)) {
      buckets.emplace_back();
      bytes = 0;
    }
    buckets.back().push_back(&node);
    for (Value operand : node.operands) bytes += operand.type().bytes();
  }
  return buckets;
}

void merge(const Bucket& bucket, Region& body) {
  Values terms;
  Values old_sums;
  for (const Node* node : bucket) {
    terms.insert(terms.end(), node->operands.begin(), node->operands.end());
    old_sums.insert(old_sums.end(), node->results().begin(), node->results().end());
  }
  ValueMap replacements;
  const InsertionPoint point(*bucket.back());
  for (Value sum : all_reduce(terms)) {
    const Value old = old_sums[sum.index()];
    replacements[old] = sum.named(old.name());
  }
  replace_uses(body, replacements);
}

const RegisteredPass kPass({
    .name = "bucket-collectives",
    .summary = "join sums over the ranks into buckets that travel beside other work",
    .run = on_each_function<bucket_collectives>,
});

}  // namespace

void bucket_collectives(Function& function) {
  Region& body = function.body;
  const Rounds rounds = find_rounds(body);
  body.nodes.sort([&](const Node& a, const Node& b) { return rounds.at(&a) < rounds.at(&b); });
  for (const Bucket& bucket : fill_buckets(body, rounds)) {
    merge(bucket, body);
    for (const Node* node : bucket) body.nodes.erase(node->position());
  }
}

}  // namespace lmc
