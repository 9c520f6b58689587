#include "compiler/scan/chunked/tiled_chunk.h"

#include <algorithm>

#include "compiler/ops/ops.h"

namespace lmc {
namespace {

Value rows_by_rows(Value a, Value b) { return matmul(a, transpose(b)); }
Value columns_by_columns(Value a, Value b) { return matmul(transpose(a), b); }

class TiledChunk {
 public:
  TiledChunk(const ChunkForm& form, DType rounded)
      : form_(form),
        rounded_(rounded),
        length_(form.log_decay.shape()[0].extent()),
        width_(form.log_decay.shape()[1].extent()),
        row_(iota({DType::kI32, {length_, length_}}, 0)),
        column_(iota({DType::kI32, {length_, length_}}, 1)),
        is_later_(form.reverse ? row_ < column_ : column_ < row_),
        after_(running_sums(form.log_decay)),
        before_(after_ - form.log_decay) {
    for (const ChunkForm::Outer& outer : form.outers) {
      if (outer.row.query) queries_.push_back({&outer.row, false});
    }
    for (const ChunkForm::Read& read : form.reads) {
      if (read.row.query) queries_.push_back({&read.row, read.is_of_next});
    }
  }

  Values record_squares() {
    Values squares;
    Value solver;
    for (size_t reader = 0; reader < queries_.size(); ++reader) {
      for (size_t i = 0; i < form_.outers.size(); ++i) {
        const Value scores = form_.has_vector_decay
                                 ? scores_by_halves(reader, i)
                                 : scaled_scores(queries_[reader], form_.outers[i].key);
        if (form_.has_vector_decay) squares.push_back(scores);
        if (queries_[reader].row == &form_.outers[i].row) solver = stop_gradient(solver_of(scores));
      }
    }
    if (solver) squares.push_back(solver);
    return squares;
  }

  ChunkStep record(const Values& squares, Value state) {
    auto square = squares.begin();
    Values written;  // by each outer product's key
    for (const ChunkForm::Outer& outer : form_.outers) written.push_back(outer.row.value);
    ChunkStep step;
    for (const Query& query : queries_) {
      Value sum = from_state(query, state);
      Value own_scores;
      Value* own = nullptr;
      for (size_t i = 0; i < written.size(); ++i) {
        const Value scores =
            form_.has_vector_decay ? *square++ : scaled_scores(query, form_.outers[i].key);
        if (query.row == &form_.outers[i].row) {
          own_scores = scores;
          own = &written[i];
        } else if (written[i]) {
          sum = sum + matmul(scores, written[i]);
        }
      }
      if (own) {
        *own = solve(own_scores, squares.back(), plus(sum, *own));
      } else {
        step.reads.push_back(sum);
      }
    }
    step.state = next_state(state, written);
    finish_reads(step.reads, state.shape()[1]);
    return step;
  }

 private:
  struct Query {
    const ChunkForm::Row* row;
    bool is_of_next;
  };

  Value next_state(Value state, const Values& written) const {
    const Value total = slice(after_, 0, form_.reverse ? 0 : length_ - 1, 1);
    const Value rest = exp(total - after_);
    Value next = reshape(exp(total), {width_, 1}) * state;
    for (size_t i = 0; i < written.size(); ++i) {
      const Value key = form_.outers[i].key;
      if (!written[i]) continue;
      next = next + (width_ == 1 ? columns_by_columns(key, rest * written[i])
                                 : columns_by_columns(rest * key, written[i]));
    }
    return next;
  }

  /// Given the sums of those that have a query.
  void finish_reads(Values& sums, const Dim& columns) const {
    for (size_t i = 0; const auto& [row, reached, is_of_next] : form_.reads) {
      if (!row.query) sums.insert(sums.begin() + i, zeros({after_.dtype(), {length_, columns}}));
      Value& sum = sums[i++];
      sum = plus(reached ? select(reached > 0, sum, 0) : sum, row.value);
    }
  }

  Value running_sums(Value x) const {
    const Value is_included = logical_or(is_later_, equal(row_, column_));
    if (width_ == 1) return sum(select(is_included, transpose(x), 0), {1}, kKeepAxes);
    // Tensor cores take each number as two rounded ones.
    const auto times = [&](Value ones, Value y) {
      const Value high = widened(cast(y, rounded_));
      return matmul(ones, high) + matmul(ones, y - high);
    };
    const Value triangle = cast(is_included, x.dtype());
    return custom_gradient(times(triangle, x), {x}, [&](Value /*y*/, Value dy) {
      return Values{times(transpose(triangle), dy)};
    });
  }

  Value from_state(const Query& query, Value state) const {
    const Value so_far = scaled(query.row->scale, exp(query.is_of_next ? after_ : before_));
    return width_ == 1 ? so_far * matmul(query.row->query, state)
                       : matmul(so_far * query.row->query, state);
  }

  /// Whether a row and a column lie in different spans of that many steps.
  Value are_apart(int64_t span) const {
    return not_equal(quotient(row_, span), quotient(column_, span));
  }

  /// [t, s]: how much of what step s writes step t reads, with one decay for all keys.
  Value scaled_scores(const Query& query, Value key) const {
    const Value unseen = constant(kLogOfZero, {after_.dtype(), row_.shape()});
    const Value others = query.is_of_next ? select(equal(row_, column_), 0, unseen) : unseen;
    const Value between = (query.is_of_next ? after_ : before_) - transpose(after_);
    return rows_by_rows(query.row->query, key) *
           scaled(query.row->scale, exp(select(is_later_, between, others)));
  }

  /// The same with a vector of decays.
  Value scores_by_halves(size_t reader, size_t writer) const {
    const Value key = form_.outers[writer].key;
    Value all = rows_by_rows(query_of_earlier_state(reader), key);
    // No decay lies between neighbours. Two factors of 1 would give it a gradient by rounding.
    const Value has_decay = logical_or(row_ > column_ + 1, column_ > row_ + 1);
    for (int64_t half = 2; half < length_; half *= 2) {
      all = select(logical_and(are_apart(half), has_decay),
                   rows_by_rows(at_the_middle(reader, half), at_the_middle(writer, half)), all);
    }
    all = select(is_later_, all, 0);
    if (!queries_[reader].is_of_next) return all;
    return select(equal(row_, column_), rows_by_rows(queries_[reader].row->query, key), all);
  }

  Value query_of_earlier_state(size_t reader) const {
    const Query& query = queries_[reader];
    return query.is_of_next ? exp(form_.log_decay) * query.row->query : query.row->query;
  }

  /// In each span of two halves, only the late steps' queries meet the early steps' keys. So one
  /// matrix has both, each with its decay to or from the middle. The middle's own sum cancels in
  /// each score, so it has no gradient.
  Value at_the_middle(size_t number, int64_t half) const {
    const Shape spans{length_ / (2 * half), 2 * half, width_};
    const Value last_early =
        slice(reshape(stop_gradient(after_), spans), 1, form_.reverse ? half : half - 1, 1);
    const Value middle = reshape(broadcast(last_early, spans), after_.shape());
    const Value step = iota({DType::kI32, after_.shape()}, 0);
    const Value is_upper = not_equal(quotient(step, half), 2 * quotient(step, 2 * half));
    const Value is_late = form_.reverse ? logical_not(is_upper) : is_upper;
    const Value query = query_of_earlier_state(std::min(number, queries_.size() - 1));
    const Value key = form_.outers[std::min(number, form_.outers.size() - 1)].key;
    return exp(select(is_late, before_ - middle, middle - after_)) * select(is_late, query, key);
  }

  /// (I - scores)^-1
  Value solver_of(Value scores) const {
    Value inverse = select(are_apart(2), 0, scores) + cast(equal(row_, column_), scores.dtype());
    for (int64_t half = 2; half < length_; half *= 2) {
      const Value across =
          select(logical_and(are_apart(half), logical_not(are_apart(2 * half))), scores, 0);
      inverse = inverse + matmul(matmul(inverse, across), inverse);
    }
    return inverse;
  }

  static Value solve(Value scores, Value inverse, Value x) {
    return custom_gradient(matmul(inverse, x), {x, scores}, [&](Value y, Value dy) {
      const Value dx = columns_by_columns(inverse, dy);
      return Values{dx, rows_by_rows(dx, y)};
    });
  }

  const ChunkForm& form_;
  DType rounded_;
  int64_t length_;
  int64_t width_;  // of a decay
  Value row_, column_, is_later_;
  Value after_, before_;        // sums of log-decays: with a step's own, and without it
  std::vector<Query> queries_;  // The feedback's comes first.
};

}  // namespace

Values record_squares(const ChunkForm& form, DType rounded) {
  return TiledChunk(form, rounded).record_squares();
}

ChunkStep record_tiled_chunk(const ChunkForm& form, const Values& squares, Value state,
                             DType rounded) {
  return TiledChunk(form, rounded).record(squares, state);
}

}  // namespace lmc
