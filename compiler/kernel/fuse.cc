#include "compiler/kernel/fuse.h"

#include <algorithm>

#include "compiler/analysis/forward_nodes.h"
#include "compiler/analysis/segments.h"
#include "compiler/kernel/grouping.h"
#include "compiler/kernel/pieces.h"
#include "compiler/ops/collectives.h"
#include "compiler/ops/contraction.h"
#include "compiler/ops/convolution.h"
#include "compiler/ops/cudnn_convolution.h"
#include "compiler/ops/cudnn_layer.h"
#include "compiler/ops/ops.h"
#include "support/error.h"

namespace lmc {
namespace {

// More segments of one column would unroll a row, which is slow to compile and reads it strided.
constexpr int64_t kMostColumns = 8;

bool is_under_windows(Value value) {
  return std::ranges::any_of(value.region()->nodes, [&](const Node& node) -> bool {
    if (!node.is(kStagger)) return false;
    return base_of(node.operand(0)) == value;
  });
}

/// The margins and the middle of long rows that are padded for windows, and else nothing. Written
/// apart, the middle is a plain copy with no index to clamp.
std::vector<Segment> padded_row_segments(Value value) {
  constexpr int64_t kLeastElements = 1024;
  const auto has_fixed_width = [](Value part) { return part.shape().back().is_static(); };
  const Node* concat = value.made_by(kConcat);
  if (!concat || concat->integer("axis") != value.rank() - 1 ||
      !std::ranges::all_of(concat->operands, has_fixed_width) ||
      value.type().elements().bound() < kLeastElements || !is_under_windows(value))
    return {};
  std::vector<Segment> segments;
  for (int64_t start = 0; const Value part : concat->operands) {
    const int64_t width = part.shape().back().extent();
    if (width > 0) segments.push_back({start, width});
    start += width;
  }
  return segments;
}

class RegionFuser {
 public:
  RegionFuser(const Storage& storage, const LowerScan& lower_scan, size_t loop_depth,
              std::optional<Segments> segments = {}, Buffers kept = {})
      : storage_(storage),
        lower_scan_(lower_scan),
        loop_depth_(loop_depth),
        segments_(std::move(segments)),
        grouping_(storage, std::move(kept)) {}

  void add(Node& node) {
    if (node.is(kStore)) {
      if (!is_in_place(node.operand(0)))
        overwrite(node.operand(0), storage_.named(node.text("global")));
    } else if (is_opaque(node)) {
      add_opaque(node);
    } else if (const View* home = storage_.home(node.result());
               home && !node.is(kLoad) && !holds_its_operand(node)) {
      add_writes(Write::Kind::kDefines, node.result(), *home);
    }
  }

  /// Replaces a global, an output or a carry once all that read the old value have run.
  void overwrite(Value value, const View& destination) {
    const View* home = storage_.home(value);
    if (home && home->base == destination.base) return;
    Replacement replacement{{Write::Kind::kOverwrites, value, Extents(value.rank()), destination}};
    for (Write& write : writes_of(Write::Kind::kOverwrites, value, destination)) {
      KernelBuilder builder(storage_);
      replacement.races_with_itself |= !builder.add(write);
      replacement.uses.note_arguments(builder.arguments());
      replacement.writes.push_back(std::move(write));
    }
    replacements_.push_back(std::move(replacement));
  }

  std::vector<Command> finish() {
    add_replacements();
    for (const Node* node : in_place_) is_product(*node) ? add_product(*node) : add_scatter(*node);
    return grouping_.finish(loop_depth_ > 0);
  }

 private:
  struct Replacement {
    Write whole;
    std::vector<Write> writes;
    Command uses;
    bool races_with_itself = false;
  };

  bool is_in_place(Value value) const {
    while (const Node* part = value.made_by(kSlice)) value = part->operand(0);
    return value.node() && storage_.is_in_place(*value.node());
  }

  bool holds_its_operand(const Node& node) const {
    const View* inner =
        only_rearranges(node) || node.is(kCast) ? storage_.home(node.operand(0)) : nullptr;
    return inner && inner->base == storage_.home(node.result())->base;
  }

  bool is_padded(const View& view) const {
    return storage_.memory().buffers[view.base.buffer].is_padded;
  }

  bool takes_pieces(const View& destination) const {
    return storage_.loops() == Loops::kVectors && loop_depth_ == 0 && !is_padded(destination);
  }

  // One write for each piece or segment, and none for padding that is zero already.
  std::vector<Write> writes_of(Write::Kind kind, Value value, View destination) const {
    if (is_padded(destination)) {
      if (const Node* pad = value.made_by(kPad)) value = pad->operand(0);
      destination.extents = value.shape();
    }
    if (product(destination.extents) == 0) return {};
    Write whole{kind, value, Extents(value.rank()), destination};
    if (takes_pieces(destination)) {
      if (std::vector<Write> pieces = writes_of_pieces(whole, storage_); !pieces.empty())
        return pieces;
    }
    const bool is_cut =
        segments_ && segments_->is_cut(value) && !(value.node() && Reducer::of(*value.node()));
    const std::vector<Segment> segments =
        is_cut ? segments_->of(value) : padded_row_segments(value);
    if (segments.empty() || std::ranges::count(segments, 1, &Segment::width) > kMostColumns)
      return {whole};
    std::vector<Write> parts;
    for (Segment segment : segments) {
      Write& part = parts.emplace_back(whole);
      part.origin.back() = segment.start;
      part.destination = destination.sliced(value.rank() - 1, segment.start, segment.width);
    }
    return parts;
  }

  void add_writes(Write::Kind kind, Value value, const View& destination) {
    for (const Write& write : writes_of(kind, value, destination)) grouping_.add(write);
  }

  // Each goes once no other needs its old value. Where none can, as in a swap, a copy breaks the
  // tie.
  void add_replacements() {
    while (!replacements_.empty()) {
      const auto is_free = [&](const Replacement& candidate) {
        return !candidate.races_with_itself &&
               std::ranges::none_of(replacements_, [&](const Replacement& other) {
                 return &other != &candidate &&
                        other.uses.reads.contains(candidate.whole.destination.base.buffer);
               });
      };
      if (const auto next = std::ranges::find_if(replacements_, is_free);
          next != replacements_.end()) {
        for (const Write& write : next->writes) grouping_.add(write);
        replacements_.erase(next);
      } else {
        stage(*std::ranges::find_if(replacements_, [](const Replacement& candidate) {
          return !candidate.uses.reads.empty();
        }));
      }
    }
  }

  void stage(Replacement& replacement) {
    // Pieces meet in one copy, so that one kernel can bring them all home.
    const Write& whole = replacement.whole;
    const bool is_in_pieces =
        takes_pieces(whole.destination) && !writes_of_pieces(whole, storage_).empty();
    if (is_in_pieces) replacement.writes = {whole};
    for (Write& write : replacement.writes) {
      const Type type{write.destination.dtype, write.destination.extents};
      const View copy = storage_.memory().allocate(to_string(write.value), type, Section::kScratch);
      is_in_pieces ? add_writes(Write::Kind::kCopies, write.value, copy)
                   : grouping_.add({Write::Kind::kCopies, write.value, write.origin, copy});
      write.staged = copy;
    }
    replacement.uses = {};
    replacement.races_with_itself = false;
  }

  void add_opaque(Node& node) {
    if (storage_.is_in_place(node)) {
      in_place_.push_back(&node);
    } else if (is_product(node)) {
      add_product(node);
    } else if (node.is(kPartialSoftmax)) {
      add_partial_softmax(node);
    } else if (node.is(kScan)) {
      add_scan(Scan(node));
    } else if (node.is(kScatterAdd)) {
      add_writes(Write::Kind::kCopies, node.operand(0), *storage_.home(node.result()));
      add_scatter(node);
    } else if (is_collective(node)) {
      add_collective(node);
    } else if (node.is(kCudnnConvolution)) {
      add_convolution(node);
    } else if (is_convolution(node)) {
      throw Error("no kernel runs {}: run expand-convolutions first", node);
    } else {
      add_cudnn(node);
    }
  }

  void add_product(const Node& node) {
    if (node.result().type().elements() == 0) return;
    if (node.has("subscripts") && node.text("subscripts") != "abc,acd->abd")
      throw Error("no library runs {}: run lower-contractions first", node);
    for (Value operand : node.operands) require_elements(operand.shape(), to_string(node));
    const Contraction c = Contraction::of(node);
    const auto matrix = [&](Value value) {
      const View view = storage_.view(value);
      return (is_batched(node) ? Matrix::batch_of(view) : Matrix::of(view)).value();
    };
    // The runtime may keep a packed copy of an invariant b, outside the arena and its budget.
    const Node* scan = node.parent()->owner;
    const bool saves_memory = scan && scan->notes.choice.value().chunk_rows;
    const Product action{
        .m = c.a.elements(c.rows()),
        .n = c.b.elements(c.columns()),
        .k = c.depth(),
        .a = matrix(node.operand(0)),
        .b = matrix(node.operand(1)),
        .c = matrix(node.result()),
        .b_is_invariant = !node.parent()->defines(node.operand(1)) && !saves_memory,
        .is_quantized = node.notes.is_quantized,
        .parts = node.is(kPartialProducts) ? node.integer("parts") : 1,
        .terms = node.notes.terms ? *node.notes.terms : c.depth(),
        .batch = c.a.elements(c.batch())};
    grouping_.add(Command{
        .label = to_string(node),
        .action = action,
        .reads = {action.a.start.buffer, action.b.start.buffer},
        .writes = {action.c.start.buffer},
        .knob = strf("product {}{}x{}{}x{}{}",
                     action.batch != 1 ? strf("{} of ", action.batch) : "", action.m, action.k,
                     action.a.transposed ? "t" : "", action.n, action.b.transposed ? "t" : "")});
  }

  void add_partial_softmax(const Node& node) {
    const auto start = [&](Value value) { return storage_.view(value).start(); };
    const Extents w = node.operand(1).type().extents();
    const PartialSoftmax action{.m = node.operand(0).type().elements().extent() / w[1],
                                .n = w[0],
                                .k = node.integer("terms"),
                                .pitch = w[1],
                                .x = start(node.operand(0)),
                                .w = start(node.operand(1)),
                                .bias = start(node.operand(2)),
                                .result = start(node.result())};
    grouping_.add(Command{to_string(node),
                          action,
                          {action.x.buffer, action.w.buffer, action.bias.buffer},
                          {action.result.buffer}});
  }

  void add_scatter(const Node& node) {
    if (node.operand(2).type().elements() == 0) return;
    Scatter scatter = Scatter::of(node, storage_);
    Command command{to_string(node)};
    command.note_arguments(scatter.graph.arguments());
    command.action = Launch{{std::move(scatter)}};
    grouping_.add(std::move(command));
  }

  void add_scan(Scan scan) {
    const Node& node = scan.node();
    if (!node.notes.choice) throw Error("{} has no strategy: run choose-scan-strategy first", node);
    Command command = has_own_kernel(node) ? lower_scan_(scan, storage_) : as_loop(scan);
    command.label = strf("{} {}", node.notes.choice->strategy, node);
    command.knob = node.notes.choice->knob;
    if (scan.steps() != 0) grouping_.add(std::move(command));
  }

  // It also adds the writes that start the carries.
  Command as_loop(Scan scan) {
    Command command;
    RegionFuser body(storage_, lower_scan_, loop_depth_ + 1, Segments(scan));
    for (Node& node : scan.body().nodes) body.add(node);
    for (size_t i = 0; i < scan.emit_count(); ++i) {
      const View slot = storage_.home(scan.stacked(i))->at_iteration(loop_depth_, scan.reverse());
      const View* home = storage_.home(scan.emit(i));
      if (!home || home->base != slot.base)
        body.add_writes(Write::Kind::kCopies, scan.emit(i), slot);
    }
    for (size_t i = 0; i < scan.carry_count(); ++i) {
      const View& carry = *storage_.home(scan.carry(i));
      add_writes(Write::Kind::kCopies, scan.initial(i), carry);
      if (!is_in_place(scan.next(i))) body.overwrite(scan.next(i), carry);
      command.reads.insert(carry.base.buffer);
    }
    Loop loop{scan.steps(), body.finish(),
              is_local(scan.node()) && scan.carry_count() == 0 && loop_depth_ == 0};
    for (const Command& inner : loop.body) {
      command.reads.insert(inner.reads.begin(), inner.reads.end());
      command.writes.insert(inner.writes.begin(), inner.writes.end());
      if (inner.claims_gpu()) command.claim = Command::Claim::kWhole;
    }
    command.action = std::move(loop);
    return command;
  }

  void add_collective(const Node& node) {
    Collective collective{.is_sum = node.is(kAllReduce)};
    Command command;
    for (Value result : node.results()) {
      const Value operand = node.operand(result.index());
      const View& target = *storage_.home(result);
      const View* home = storage_.home(operand);
      if (collective.is_sum && !(home && home->base == target.base)) {
        add_writes(Write::Kind::kCopies, operand, target);
      }
      collective.sources.push_back(collective.is_sum ? target : storage_.view(operand));
      collective.targets.push_back(target);
      command.reads.insert(collective.sources.back().base.buffer);
      command.writes.insert(target.base.buffer);
    }
    const size_t more = node.operands.size() - 1;
    command.label = to_string(node) + (more > 0 ? strf(" and {} more", more) : "");
    command.action = std::move(collective);
    grouping_.add(std::move(command));
  }

  void add_convolution(const Node& node) {
    const auto [input, weight, output] = ConvolutionTensors::of(node);
    require_elements(input.shape(), to_string(node));
    const auto buffer = [&](Value x) { return storage_.view(x).base.buffer; };
    grouping_.add(Command{
        to_string(node),
        Convolution{&node, storage_.view(input), storage_.view(weight), storage_.view(output)},
        {buffer(node.operand(0)), buffer(node.operand(1))},
        {buffer(node.result())}});
  }

  void add_cudnn(const Node& node) {
    CudnnCall call{.layer = &node, .is_gradient = node.is(kCudnnLayerGradient)};
    if (call.is_gradient) call.layer = node.operand(node.operands.size() / 2).node();  // of y
    Command command{to_string(node)};
    for (Value operand : node.operands) {
      command.reads.insert(call.operands.emplace_back(storage_.view(operand)).base.buffer);
    }
    for (Value result : node.results()) {
      command.writes.insert(call.results.emplace_back(storage_.view(result)).base.buffer);
    }
    command.action = std::move(call);
    grouping_.add(std::move(command));
  }

  const Storage& storage_;
  const LowerScan& lower_scan_;
  size_t loop_depth_;
  std::optional<Segments> segments_;
  Grouping grouping_;
  std::vector<Replacement> replacements_;
  std::vector<const Node*> in_place_;
};

/// The concats along the first axis whose operands one call makes. That call must have the address
/// of any output among them.
Values find_joins(const Function& function, const std::unordered_set<const Node*>& forward) {
  const auto is_forward = [&](Value x) { return forward.contains(x.node()); };
  Values joins;
  for (const Node& node : function.body.nodes) {
    if (!node.is(kConcat) || node.integer("axis") != 0) continue;
    Values of_one_call = node.operands;
    if (std::ranges::count(function.body.yields, node.result()) > 0)
      of_one_call.push_back(node.result());
    if (std::ranges::all_of(of_one_call, is_forward) ||
        std::ranges::none_of(of_one_call, is_forward))
      joins.push_back(node.result());
  }
  return joins;
}

}  // namespace

std::vector<Command> fuse(Function& function, const NamedViews& named, Memory& memory,
                          const LowerScan& lower_scan, Loops loops) {
  const Storage storage(function, named, memory, loops);
  RegionFuser fuser(storage, lower_scan, 0);
  for (Node& node : function.body.nodes) fuser.add(node);
  for (size_t i = 0; i < function.output_names.size(); ++i) {
    fuser.overwrite(function.body.yields[i], named.at(function.output_names[i]));
  }
  return fuser.finish();
}

TwoCalls fuse_in_two(Function& function, const std::set<std::string>& later,
                     const NamedViews& named, Memory& memory, const LowerScan& lower_scan) {
  const auto forward = forward_nodes(function, later);
  // The forward call has no address for a later output, so what it makes of one is saved first.
  NamedViews in_reach = named;
  for (size_t i = 0; const std::string& output : function.output_names) {
    if (forward.contains(function.body.yields[i++].node()) && later.contains(output))
      in_reach.erase(output);
  }
  const Storage storage(function, in_reach, memory, Loops::kAny, find_joins(function, forward));
  const auto fuse_call = [&](bool is_forward, Buffers kept) {
    RegionFuser fuser(storage, lower_scan, 0, {}, std::move(kept));
    for (Node& node : function.body.nodes) {
      if (forward.contains(&node) == is_forward) fuser.add(node);
    }
    for (size_t i = 0; const std::string& output : function.output_names) {
      const Value result = function.body.yields[i++];
      if (later.contains(output) != is_forward) fuser.overwrite(result, named.at(output));
    }
    return fuser.finish();
  };

  // The backward call goes first, to find what it reads and does not make.
  TwoCalls calls{.backward = fuse_call(false, {})};
  Buffers saved;
  for (const Command& command : calls.backward)
    saved.insert(command.reads.begin(), command.reads.end());
  calls.forward = fuse_call(true, saved);
  for (const Command& command : calls.forward) {
    for (const BufferId buffer : command.writes) {
      Section& section = memory.buffers[buffer].section;
      if (section != Section::kExternal && saved.contains(buffer)) section = Section::kSaved;
    }
  }
  return calls;
}

}  // namespace lmc
