#include "compiler/scan/chunked/chunks.h"

#include <array>

#include "compiler/ir/division.h"
#include "compiler/ir/rewrite.h"
#include "compiler/ops/ops.h"
#include "compiler/ops/scan.h"

namespace lmc {
namespace {

/// Spans of steps, as if each started from its own state S. Each tensor is [spans, rows, columns],
/// with a row for each step and each outer product or read. With U for what the keys write:
///
///   U = solver (feedbacks S + values)
///   reads = queries S + scores U
///   last S = Diag(decay) S + keys' U
struct Spans {
  Value decay, keys;
  Value feedbacks, solver;
  Value queries, scores;
};

class Chunker {
 public:
  Chunker(const Coefficients& all, int64_t length, bool reverse)
      : steps_(all.keys.shape()[0]),
        states_(all.keys.shape()[1]),
        chunks_(divide_up(steps_, length)),
        length_(length),
        reverse_(reverse) {}

  ChunkResults record(const Coefficients& all, Value first) const {
    Spans spans = single_steps(all);
    for (int64_t length = 1; length < length_; length *= 2) spans = doubled(spans);
    const auto by_chunk = [&](Value x) {
      const Dim rows = x.type().elements().divided_by(chunks_ * states_ * x.shape()[2]).value();
      return reshape(x, {chunks_, states_, rows, x.shape()[2]});
    };
    Value values = by_chunk(by_step(all.values));
    if (spans.solver) values = matmul(by_chunk(spans.solver), values);
    const Value feedbacks = spans.solver ? matmul(spans.solver, spans.feedbacks) : Value();

    Scan scan = Scan::create(chunks_, reverse_);
    const auto own = [&](Value x) {
      const InsertionPoint before(scan.node());
      return scan.add_sequence(by_chunk(x));
    };
    const Value s = scan.carry(scan.add_carry(first)).named(first.name());
    Value u = scan.add_sequence(values);
    Value reads;
    {
      const InsertionPoint body(scan.body());
      if (feedbacks) u = u + matmul(own(feedbacks), s);
      scan.next(0) =
          transpose(own(spans.decay), {0, 2, 1}) * s + einsum("nik,niv->nkv", {own(spans.keys), u});
      if (spans.queries)
        reads = scan.add_emit(matmul(own(spans.queries), s) + matmul(own(spans.scores), u));
    }
    return {scan.final(0), reads ? in_time_order(reads) : reads};
  }

 private:
  /// [steps, n, rows, columns] -> [chunks * n * length, rows, columns]. Steps that change nothing
  /// fill the last chunk.
  Value by_step(Value x, double filler = 0) const {
    if (!x) return x;
    const Dim rows = x.shape()[2];
    const Dim columns = x.shape()[3];
    const Value whole = pad(x, 0, 0, chunks_ * length_ - steps_, filler);
    const Value split = reshape(whole, {chunks_, length_, states_, rows, columns});
    return reshape(transpose(split, {0, 2, 1, 3, 4}), {chunks_ * states_ * length_, rows, columns});
  }

  /// [chunks, n, length * rows, columns] -> [steps, n, rows, columns]
  Value in_time_order(Value x) const {
    const Dim rows = x.shape()[2].divided_by(length_).value();
    const Dim columns = x.shape()[3];
    const Value split =
        transpose(reshape(x, {chunks_, states_, length_, rows, columns}), {0, 2, 1, 3, 4});
    return slice(reshape(split, {chunks_ * length_, states_, rows, columns}), 0, 0, steps_);
  }

  Spans single_steps(const Coefficients& all) const {
    Spans spans{.decay = by_step(all.decays, 1),
                .keys = by_step(all.keys),
                .feedbacks = by_step(all.feedbacks),
                .queries = by_step(all.queries)};
    const auto against_keys = [&](Value x, DType elements) {
      return Type{elements, {x.shape()[0], x.shape()[1], spans.keys.shape()[1]}};
    };
    const DType dtype = spans.keys.dtype();
    if (spans.queries) spans.scores = zeros(against_keys(spans.queries, dtype));
    if (spans.feedbacks) {
      const Type square = against_keys(spans.feedbacks, DType::kI32);
      spans.solver = cast(equal(iota(square, 1), iota(square, 2)), dtype);
    }
    return spans;
  }

  Spans doubled(const Spans& spans) const {
    const auto [early_decay, late_decay] = halves(spans.decay);
    const auto [early_keys, late_keys] = halves(spans.keys);
    Spans both{.decay = early_decay * late_decay,
               .keys = join(early_keys * late_decay, late_keys, 1)};
    if (spans.queries) {
      const auto [early, late] = halves(spans.queries);
      const auto [early_scores, late_scores] = halves(spans.scores);
      both.queries = join(early, late * early_decay, 1);
      both.scores = triangle(early_scores, einsum("rik,rjk->rij", {late, early_keys}), late_scores);
    }
    if (spans.feedbacks) {
      const auto [early, late] = halves(spans.feedbacks);
      const auto [early_solver, late_solver] = halves(spans.solver);
      const Value across = einsum("rik,rjk->rij", {late, early_keys});
      both.feedbacks = join(early, late * early_decay, 1);
      both.solver =
          triangle(early_solver, matmul(matmul(late_solver, across), early_solver), late_solver);
    }
    return both;
  }

  /// Of each two neighbouring spans, the one that the scan reaches first, and the other.
  std::array<Value, 2> halves(Value x) const {
    const Shape half{x.shape()[0].divided_by(2).value(), x.shape()[1], x.shape()[2]};
    const Values pair = split(reshape(x, {half[0], 2, half[1], half[2]}), 2, 1);
    return {reshape(pair[reverse_ ? 1 : 0], half), reshape(pair[reverse_ ? 0 : 1], half)};
  }

  Value join(Value early, Value late, int64_t axis) const {
    return concat(reverse_ ? Values{late, early} : Values{early, late}, axis);
  }

  /// No early row sees a late column.
  Value triangle(Value early, Value across, Value late) const {
    return join(join(early, zeros(across.type()), 2), join(across, late, 2), 1);
  }

  Dim steps_;
  Dim states_;
  Dim chunks_;
  int64_t length_;
  bool reverse_;
};

}  // namespace

ChunkResults record_chunks(const Coefficients& all, Value first, int64_t length, bool reverse) {
  return Chunker(all, length, reverse).record(all, first);
}

}  // namespace lmc
