#include "compiler/backends/cuda/channels_last.h"

#include <algorithm>
#include <numeric>

#include "compiler/ir/origin.h"
#include "compiler/ops/checks.h"
#include "compiler/ops/cudnn_convolution.h"
#include "compiler/ops/custom_gradient.h"
#include "compiler/ops/ops.h"
#include "compiler/ops/scan.h"

namespace lmc {

Axes ChannelsLast::to_last(int64_t rank) const {
  Axes order(rank);
  std::iota(order.begin(), order.end(), 0);
  std::rotate(order.end() - spatial_ - 1, order.end() - spatial_, order.end());
  return order;
}

Shape ChannelsLast::last(Shape shape) const {
  std::rotate(shape.end() - spatial_ - 1, shape.end() - spatial_, shape.end());
  return shape;
}

Value ChannelsLast::last(Value x) const { return transpose(x, to_last(x.rank())); }
Value ChannelsLast::first(Value x) const { return transpose(x, inverted(to_last(x.rank()))); }

void ChannelsLast::spread_from_convolutions(Region& body) {
  std::vector<Node*> convolutions;
  walk(body, [&](Node& node) {
    if (node.is(kCudnnConvolution) && node.result().rank() == spatial_ + 2)
      convolutions.push_back(&node);
    // A gradient is of its operands themselves, so each must stay between the others and its users.
    if (node.is(kGradient) || node.is(kCustomGradient))
      kept_.insert(node.operands.begin(), node.operands.end());
  });
  for (Node* node : convolutions) {
    Value& images = node->operands[part_given_by(*node) == ConvolutionPart::kOutput ? 0 : 1];
    images = twin_of(images.node()->operand(0));
  }
  turn_emits(body);
  ValueMap turned_back;
  for (const Value x : replaced_) {
    const auto point = InsertionPoint::after(twins_.at(x));
    turned_back[x] = first(twins_.at(x));
  }
  replace_uses(body, turned_back);
}

Value ChannelsLast::twin_of(Value x) {
  if (twins_.contains(x)) return twins_.at(x);
  const Node* node = x.node();
  const bool is_of_scan = node ? node->is(kScan) : x.region()->owner != nullptr;
  Value twin;
  if (x.rank() > spatial_ && !kept_.contains(x))
    twin = is_of_scan ? twin_in_scan(x) : node ? twin_of_formula(*node) : Value();
  if (twin) {
    replaced_.push_back(x);
    return twins_[x] = twin;
  }
  const auto point = InsertionPoint::after(x);
  return twins_[x] = last(x);
}

Value ChannelsLast::twin_of_formula(const Node& node) {
  if (node.results().size() != 1) return {};
  const Value x = node.result();
  if (node.is(kTranspose) && node.axes("permutation") == inverted(to_last(x.rank())))
    return kept_.contains(node.operand(0)) ? Value() : node.operand(0);
  const bool has_axis = node.is(kSlice) || node.is(kConcat);
  if (!has_axis && !node.op().is_elementwise()) return {};
  Values operands = node.operands;
  for (Value& operand : operands) operand = twin_of(operand);
  Attributes attributes = node.attributes;
  if (has_axis) attributes["axis"] = inverted(to_last(x.rank())).at(node.integer("axis"));
  const auto point = InsertionPoint::after(x);
  const Origin origin(node);
  return create(node.op(), operands, attributes, Type{x.dtype(), last(x.shape())})
      .result()
      .named(x.name());
}

Value ChannelsLast::twin_in_scan(Value x) {
  Scan scan(x.node() ? *x.node() : *x.region()->owner);
  if (x.index() >= scan.carry_count()) {
    if (!x.node()) return scan.add_sequence(twin_of(sequence_of(scan, x)));
    const Value emit = scan.body().yields[x.index()];
    return emit.rank() > spatial_ ? scan.add_emit(twin_of(emit)) : Value();
  }
  const size_t old = x.index();
  if (kept_.contains(scan.carry(old)) || kept_.contains(scan.final(old))) return {};
  const size_t twin = scan.add_carry(twin_of(scan.initial(old)));
  twins_[scan.carry(old)] = scan.carry(twin);
  twins_[scan.final(old)] = scan.final(twin);
  replaced_.push_back(x.node() ? scan.carry(old) : scan.final(old));
  const Value next = twin_of(scan.next(old));
  scan.next(twin) = next;
  return twins_.at(x);
}

void ChannelsLast::turn_emits(Region& body) {
  for (const Scan scan : scans_inside_out(body)) {
    const Values results = scan.node().results();
    for (const Value result : results) {
      const Value yielded = scan.body().yields[result.index()];
      if (std::ranges::count(replaced_, yielded) > 0) twin_of(result);
    }
  }
}

}  // namespace lmc
