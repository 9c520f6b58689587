// Cases without a scan.
#include "compiler/ops/ops.h"
#include "tests/ops/cases/case.h"

namespace lmc::testing {
namespace {

constexpr DType kF32 = DType::kF32;
constexpr DType kI32 = DType::kI32;
constexpr DType kI64 = DType::kI64;

template <int64_t m, int64_t k, int64_t n>
Values multiply(Inputs& in) {
  const Value a = in.floats({m, k});
  return {matmul(a, in.floats({k, n}))};
}

/// Each function of floats in the registry, so that a new one is tested from the start.
Values apply_every_function(Inputs& in) {
  const Value x = in.positive({7, 5}), y = in.positive({5});
  Values results;
  for (const OpDef* op : all_ops()) {
    if (!op->function.is_defined()) continue;
    results.push_back(op->arity() == 1 ? elementwise(*op, x) : elementwise(*op, x, y));
  }
  return results;
}

/// A step of clipped SGD on a table, whose gradient can stay sparse.
Values train_table(Inputs& in, const Shape& shape, Value ids) {
  const Value table = in.global(shape);
  const Value rows = gather(table, ids);
  const Value g = gradient(sum(tanh(rows) * in.floats(rows.shape())), {table})[0];
  const Value norm = sqrt(sum(g * g));
  in.update(table, table - in.positive({}) / maximum(norm, 0.25) * g);
  return {norm};
}

}  // namespace

// clang-format off

Group elementwise_cases() {
  return {"elementwise", {
    {"arithmetic", [](Inputs& in) -> Values {
      const Value a = in.floats({3, 7}), b = in.positive({3, 7});
      return {a + b, a - b, a * b, a / b, -a};
    }},
    {"functions", [](Inputs& in) -> Values {
      const Value x = in.floats({37}, 4);
      return {abs(x), exp(x), tanh(x), sigmoid(x)};
    }},
    {"every_function", apply_every_function},
    {"roots_and_logarithm", [](Inputs& in) -> Values {
      const Value x = in.positive({5, 1, 3});
      return {log(x), sqrt(x), rsqrt(x)};
    }},
    {"powers_and_functions_near_one", [](Inputs& in) -> Values {
      const Value x = in.positive({5, 3}), y = in.floats({3}, 2);
      return {pow(x, y), pow(-x, 3), pow(2, y), expm1(y), log1p(x - 1)};
    }},
    {"waves_and_erf", [](Inputs& in) -> Values {
      const Value x = in.floats({67}, 7);
      return {sin(x), cos(x), erf(x)};
    }},
    {"large_angles", [](Inputs& in) -> Values {
      const Value x = in.given({kF32, {6}}, {100000, -0x1p24, 0x1.8p52, -0x1.4p85, 0x1p110, 0x1p127});
      return {sin(x), cos(x), erf(x), floor(x) - x, round(x) - x};
    }, /*is_smooth=*/false},
    {"whole_numbers", [](Inputs& in) -> Values {
      const Value x = in.given({kF32, {9}}, {-2.5, -1.5, -0.75, -0.5, 0, 0.5, 1.5, 2.5, 3});
      return {floor(x) * x, round(x) * x, sign(x) * x, sign(cast(x, kI32)),
              cast(sign(cast(x, DType::kBF16)), kF32), cast(round(cast(x, DType::kBF16)), kF32)};
    }, /*is_smooth=*/false, /*uses_bf16=*/true},
    {"logic", [](Inputs& in) -> Values {
      const Value a = in.floats({5, 19}) > 0, b = in.given({DType::kBool, {5, 1}}, {1, 0, 0, 1, 1});
      return {logical_and(a, b), logical_or(a, b), logical_xor(a, b), logical_not(a),
              logical_xor(b, true), select(logical_and(a, logical_not(b)), in.floats({19}), 2)};
    }},
    {"saturated_gates", [](Inputs& in) -> Values {
      const Value x = in.given({kF32, {7}}, {-1000, -95, -20, 0, 20, 95, 1000});
      return {tanh(x), sigmoid(x)};
    }},
    {"extremes", [](Inputs& in) -> Values {
      const Value a = in.floats({4, 5}), b = in.floats({5});
      return {maximum(a, b), minimum(a, b), maximum(a, 0)};
    }},
    {"ties", [](Inputs& in) -> Values {
      const Value a = in.given({kF32, {4}}, {0, 1, 2, 2}), b = in.given({kF32, {4}}, {0, 1, 3, 1});
      return {maximum(a, b), minimum(a, b), abs(a), max(a, {0}), a <= b, a < b, equal(a, b)};
    }, /*is_smooth=*/false},
    {"select", [](Inputs& in) -> Values {
      const Value a = in.floats({3, 5}), b = in.floats({3, 1});
      return {select(a > b, a * 2, b), select(b >= 0, 1, a)};
    }},
    {"scalars", [](Inputs& in) -> Values {
      const Value a = in.floats({}), b = in.floats({1, 1});
      return {tanh(a) * a, a + b};
    }},
    {"broadcast_both_sides", [](Inputs& in) -> Values {
      const Value a = in.floats({3, 1, 5}), b = in.floats({4, 1});
      return {a * b};
    }},
    {"many_elements", [](Inputs& in) -> Values {
      const Value a = in.floats({131, 259}), b = in.floats({259});
      return {sigmoid(a) * b};
    }},
    {"integers", [](Inputs& in) -> Values {
      const Value a = in.integers({9}, 7), b = in.integers({9}, 7);
      return {a * b - 20, abs(-a + b), maximum(a, b), minimum(a, 3), select(equal(a, b), a, -1)};
    }},
    {"quotients", [](Inputs& in) -> Values {
      const Value a = in.given({kI32, {6}}, {7, -7, 7, 7, -0x1p31, 0}), b = in.given({kI32, {6}}, {2, 2, -2, 0, -1, 3});
      return {quotient(a, b), quotient(cast(a, kI64), cast(b, kI64))};
    }},
    {"wide_integers", [](Inputs& in) -> Values {
      const Value a = in.given({kI64, {2}}, {0x1p40 + 1, -3});
      return {a + 1 - 0x1p40, a < 0x1p40 + 1};
    }},
    {"casts", [](Inputs& in) -> Values {
      const Value x = in.floats({11}, 5);
      const Value whole = cast(x, kI32);
      return {whole, cast(whole, kF32) * x, cast(x > 0, kF32), cast(whole, DType::kBool),
              cast(whole, kI64), cast(cast(x, DType::kF64) * 3, kF32)};
    }},
    {"cast_through_bf16", [](Inputs& in) -> Values {
      return {cast(cast(in.floats({3, 5}), DType::kBF16), kF32) * 2};
    }, /*is_smooth=*/true, /*uses_bf16=*/true},
    {"stop_gradient", [](Inputs& in) -> Values {
      const Value x = in.floats({6});
      return {x * stop_gradient(tanh(x))};
    }, /*is_smooth=*/false},
    {"constants", [](Inputs& in) -> Values {
      const Value x = in.floats({2, 3});
      const Value c = constant(1.5, {kF32, {3, 2}});
      return {(x + 0) * 1 - 0, 0 - x / 1, 1 / exp(x), -(-x), x * transpose(exp(c) / 3), sum(c, {0}),
              max(c, {1}), pad(c, {4, 2}), pad(c - c, {3, 3}), cast(-c, kI32),
              select(transpose(c) > 1, x, 0), c};
    }},
    {"iota", [](Inputs& in) -> Values {
      return {iota({kI32, {3, 4, 2}}, 1), iota({kF32, {5, 3}}, 0) * in.floats({3})};
    }},
    {"random", [](Inputs& in) -> Values {
      const Value seed = in.given({kI64, {}}, {0x1p40 + 12345});
      const Value counter = in.given({kI64, {}}, {7});
      const Value x = in.floats({9, 31});
      const Value u = random_uniform(seed, counter, 3, x.type());
      return {select(u < 0.5, 0, x), transpose(u), slice(u, 1, 3, 5),
              random_uniform(seed, counter + 1, 4, {kF32, {}})};
    }},
    {"unused_input", [](Inputs& in) -> Values {
      in.floats({4});
      return {exp(in.floats({2}))};
    }},
    {"second_derivative", [](Inputs& in) -> Values {
      const Value x = in.floats({5});
      return gradient(sum(tanh(x) * x), {x});
    }},
  }};
}

Group movement_cases() {
  return {"movement", {
    {"reshape", [](Inputs& in) -> Values {
      const Value x = in.floats({3, 4, 5});
      return {reshape(x, {6, 10}), tanh(reshape(reshape(x, {60}), {2, 1, 30}))};
    }},
    {"transpose", [](Inputs& in) -> Values {
      const Value x = in.floats({2, 3, 5});
      return {transpose(x, {2, 0, 1}), transpose(transpose(x, {1, 2, 0}), {0, 2, 1}),
              transpose(transpose(x, {1, 2, 0}), {2, 0, 1})};
    }},
    {"transpose_matrices", [](Inputs& in) -> Values {
      const Value square = in.floats({33, 33});
      return {square * transpose(square), transpose(in.floats({1, 7})),
              transpose(in.floats({70, 37}))};
    }},
    {"reshape_of_transpose", [](Inputs& in) -> Values {
      const Value x = in.floats({4, 6});
      return {reshape(transpose(x), {3, 8}) + reshape(x, {3, 8}), transpose(reshape(x, {8, 3}))};
    }},
    {"broadcast", [](Inputs& in) -> Values {
      const Value x = in.floats({3, 1}), s = in.floats({});
      return {broadcast(broadcast(x, {3, 4}), {2, 3, 4}), reshape(broadcast(x, {3, 4}), {2, 6}),
              slice(transpose(broadcast(s, {2, 5})), 0, 1, 3), broadcast(x, {1, 3, 1})};
    }},
    {"slice", [](Inputs& in) -> Values {
      const Value x = in.floats({5, 4, 7});
      return {slice(x, 0, 1, 3), slice(x, 1, 3, 1), slice(slice(x, 2, 1, 5), 2, 2, 2),
              reshape(slice(slice(x, 0, 4, 1), 2, 0, 6), {3, 8})};
    }},
    {"split", [](Inputs& in) -> Values {
      const Values parts = split(tanh(in.floats({3, 20})), 4);
      return {parts[0] * parts[3] + parts[1] * exp(parts[2])};
    }},
    {"overlapping_slices", [](Inputs& in) -> Values {
      const Value x = in.floats({2, 9});
      return {slice(x, 1, 0, 4) * slice(x, 1, 2, 4), slice(x, 1, 2, 4), slice(x, 1, 7, 1)};
    }},
    {"concat", [](Inputs& in) -> Values {
      const Value a = in.floats({2, 3}), b = in.floats({2, 1}), c = in.floats({5, 3});
      return {concat({a, b, a}), concat({c, exp(a)}, 0), concat({concat({b, a}), b})};
    }},
    {"concat_then_compute", [](Inputs& in) -> Values {
      const Value a = in.floats({4, 3}), b = in.floats({4, 5});
      return {tanh(concat({a, b})) * concat({b, a}), reshape(concat({a, b}), {2, 16}),
              transpose(concat({a, exp(b)})) * 2};
    }},
    {"concat_along_a_middle_axis", [](Inputs& in) -> Values {
      const Value a = in.floats({2, 3, 5}), b = in.floats({2, 1, 5});
      return {concat({a, zeros(b.type()), zeros(b.type()), b}, 1)};
    }},
    {"concat_of_concats", [](Inputs& in) -> Values {
      const Value a = in.floats({2, 3}), b = in.floats({2, 2}), c = in.floats({1, 4});
      return {concat({concat({a, b}), concat({slice(c, 1, 0, 1), c})}, 0)};
    }},
    {"slice_of_concat", [](Inputs& in) -> Values {
      const Value a = in.floats({3, 4}), b = in.floats({3, 2});
      const Value x = concat({a, b, a});
      return {slice(x, 1, 4, 2), slice(x, 1, 1, 2), slice(x, 1, 3, 5), slice(x, 0, 1, 1)};
    }},
    {"concat_of_slices", [](Inputs& in) -> Values {
      const Values p = split(in.floats({2, 9}), 3);
      return {concat(p), concat({p[1], p[2]}), concat({p[2], p[0]}), concat({p[0], p[1]}, 0)};
    }},
    {"pad", [](Inputs& in) -> Values {
      const Value x = in.floats({3, 5});
      return {pad(x, {4, 8}), exp(pad(x, {3, 6})), pad(exp(x), {7, 5}),
              sum(pad(x, {4, 8}) + 1, {1})};
    }},
    {"outputs_alias", [](Inputs& in) -> Values {
      const Value x = in.floats({2, 3});
      const Value y = exp(x);
      return {x, x, y, y, reshape(y, {6}), slice(y, 0, 1, 1), y * 2};
    }},
    {"symbolic_extents", [](Inputs& in) -> Values {
      const Dim n = Dim::symbol(kSymbol);
      const Value x = in.floats({n + 1, 2});
      return {slice(x, 0, 1, n) * slice(x, 0, 0, n), slice(concat({x, x}, 0), 0, n, 2),
              mean(reshape(x, {2 * n + 2}), {0})};
    }},
  }};
}

Group reduction_cases() {
  return {"reductions", {
    {"lone_integer_is_its_maximum", [](Inputs& in) -> Values {
      const Value hits = in.integers({24, 1, 1}, 4, DType::kI64) == iota({DType::kI64, {4, 1}}, 0);
      const Value order = select(hits, iota({DType::kI64, hits.shape()}, 2), -1);
      const Value is_last = logical_and(hits, order == max(order, {2}, kKeepAxes));
      return {sum(cast(is_last, kF32), {2}), max(cast(hits, DType::kI32), {2})};
    }},
    {"rows", [](Inputs& in) -> Values {
      const Value x = in.floats({7, 13});
      return {sum(x, {1}), max(x, {1}), min(x, {1})};
    }},
    {"long_rows", [](Inputs& in) -> Values {
      const Value x = in.floats({3, 10007});
      return {sum(x * x, {1}), max(x, {1})};
    }},
    {"columns", [](Inputs& in) -> Values {
      const Value x = in.floats({13, 7});
      return {sum(x, {0}), max(x, {0}), min(x, {0})};
    }},
    {"long_columns", [](Inputs& in) -> Values { return {sum(tanh(in.floats({701, 67})), {0})}; }},
    {"middle_axis", [](Inputs& in) -> Values {
      const Value x = in.floats({3, 5, 7});
      return {sum(x, {1}), min(x, {1}, kKeepAxes)};
    }},
    {"several_axes", [](Inputs& in) -> Values {
      const Value x = in.floats({3, 4, 5, 2});
      return {sum(x, {0, 2}), sum(x, {0, 1}), max(x, {1, 3}), mean(x, {2, 3}), sum(x, {0, 3})};
    }},
    {"everything", [](Inputs& in) -> Values {
      const Value x = in.floats({5, 3});
      return {sum(x), max(x, {0, 1}), x / sum(exp(x))};
    }},
    {"everything_large", [](Inputs& in) -> Values {
      const Value a = in.floats({257, 263}), b = in.floats({19});
      return {sqrt(sum(a * a) + sum(b * b))};
    }},
    {"few_results_of_many", [](Inputs& in) -> Values {
      const Value x = in.floats({2, 5501, 3});
      return {sum(x * x, {1}), sum(exp(x), {0, 1, 2}), sum(transpose(x, {2, 0, 1}) + 1, {0, 2})};
    }},
    // Among so many, the two largest lie closer than the step of a finite difference.
    {"few_extremes_of_many", [](Inputs& in) -> Values {
      const Value x = in.floats({2, 5501, 3});
      return {max(x, {0, 1}), min(x, {1, 2})};
    }, /*is_smooth=*/false},
    {"extents_of_one", [](Inputs& in) -> Values {
      const Value x = in.floats({1, 5, 1});
      return {sum(x, {0}), max(x, {2}), sum(x, {1}), sum(in.floats({1}))};
    }},
    {"far_from_zero", [](Inputs& in) -> Values {
      const Value x = in.positive({3, 33});
      return {max(-x, {1}), min(x, {1}), max(-x, {0})};
    }},
    {"integer_reductions", [](Inputs& in) -> Values {
      const Value x = in.integers({5, 41}, 100) + 1;
      return {sum(x, {1}), min(x, {1}), max(-x, {0}), sum(x)};
    }},
    {"rows_and_columns", [](Inputs& in) -> Values {
      const Value x = in.floats({9, 9});
      return {x * sum(x, {1}), x - sum(x, {0}, kKeepAxes) * sum(x, {1}, kKeepAxes)};
    }},
    {"reduce_a_reduction", [](Inputs& in) -> Values {
      return {sum(tanh(max(in.floats({4, 3, 6}), {2})), {0})};
    }},
    {"reduce_a_view", [](Inputs& in) -> Values {
      const Value x = in.floats({6, 10});
      return {sum(transpose(x), {1}), sum(slice(x, 1, 3, 5), {1}), sum(concat({x, exp(x)}), {1}),
              sum(broadcast(x, {3, 6, 10}), {0, 2}), max(reshape(x, {4, 15}), {1})};
    }},
    {"normalize", [](Inputs& in) -> Values {
      const Value x = in.floats({5, 37});
      const Value centred = x - mean(x, {1}, kKeepAxes);
      const Value scale = rsqrt(mean(centred * centred, {1}, kKeepAxes) + 1e-5);
      return {centred * scale * in.floats({37})};
    }},
  }};
}

Group product_cases() {
  return {"products", {
    {"odd_product", multiply<3, 7, 5>},
    {"aligned_product", multiply<16, 32, 64>},
    {"large_product", multiply<67, 131, 259>},
    {"one_row", multiply<1, 9, 4>},
    {"one_column", multiply<6, 9, 1>},
    {"outer_product", multiply<6, 1, 5>},
    {"other_ranks", [](Inputs& in) -> Values {
      const Value w = in.floats({5, 3}), vector = in.floats({5});
      return {matmul(vector, w), matmul(in.floats({2, 4, 5}), w)};
    }},
    {"transposed_operands", [](Inputs& in) -> Values {
      const Value a = in.floats({5, 3}), b = in.floats({7, 5});
      return {matmul(transpose(a), transpose(b)), matmul(b, transpose(b)),
              transpose(matmul(transpose(a), exp(a)))};
    }},
    {"sliced_operands", [](Inputs& in) -> Values {
      const Value a = in.floats({6, 11}), b = in.floats({9, 8}), c = in.floats({3, 4, 9});
      return {matmul(slice(a, 1, 3, 5), slice(slice(b, 0, 1, 5), 1, 1, 6)),
              matmul(slice(c, 1, 1, 2), b), matmul(transpose(c, {1, 0, 2}), b)};
    }},
    {"repeated_operands", [](Inputs& in) -> Values {
      const Value row = in.floats({5}), w = in.floats({5, 3});
      return {matmul(broadcast(row, {4, 5}), w), matmul(constant(0.5, {kF32, {2, 5}}), w)};
    }},
    {"joined_products", [](Inputs& in) -> Values {
      const Value a = in.floats({3, 4}), b = in.floats({3, 2}), w = in.floats({6, 5});
      const Value y = matmul(concat({a, b}), w);
      return {concat({y, matmul(y, transpose(w))})};
    }},
    {"two_layers", [](Inputs& in) -> Values {
      const Value x = in.floats({5, 9}), w = in.floats({17, 9}, 0.5), bias = in.floats({17});
      return {matmul(tanh(matmul(x, transpose(w)) + bias), in.floats({17, 3}))};
    }},
    {"bf16_product", [](Inputs& in) -> Values {
      const Value a = cast(in.floats({3, 8}), DType::kBF16);
      return {matmul(a, cast(in.floats({8, 5}), DType::kBF16))};
    }, /*is_smooth=*/true, /*uses_bf16=*/true},
  }};
}

Group indexing_cases() {
  return {"indexing", {
    {"gather", [](Inputs& in) -> Values {
      const Value table = in.floats({5, 7});
      return {gather(table, in.integers({4, 3}, 5))};
    }},
    {"gather_other_ranks", [](Inputs& in) -> Values {
      const Value ids = in.integers({6}, 4, kI64);
      const Value list = in.floats({4}), cube = in.floats({4, 2, 3});
      return {gather(list, ids), gather(cube, ids), gather(cube, in.integers({}, 4))};
    }},
    {"gather_computed", [](Inputs& in) -> Values {
      const Value x = in.floats({3, 6}), ids = in.integers({5}, 5), map = in.integers({5}, 6);
      return {gather(transpose(exp(x)), ids + 1), tanh(gather(transpose(x), gather(map, ids)))};
    }},
    {"pick", [](Inputs& in) -> Values {
      const Value x = in.floats({3, 4, 9}), row = in.floats({6});
      return {pick(exp(x), in.integers({3, 4}, 9)), pick(row, in.integers({}, 6, kI64))};
    }},
    {"scatter_add", [](Inputs& in) -> Values {
      const Value table = in.floats({4, 5}), ids = in.integers({3, 3}, 4);
      return {scatter_add(table, ids, in.floats({3, 3, 5})), table * 2};
    }},
    {"scatter_to_one_row", [](Inputs& in) -> Values {
      const Value ids = in.given({kI32, {70}}, Elements(70, 2));
      return {scatter_add(zeros({kF32, {3, 33}}), ids, in.floats({70, 33}))};
    }},
    {"scatter_many", [](Inputs& in) -> Values {
      const Value ids = in.integers({700}, 300);
      return {scatter_add(zeros({kF32, {300, 9}}), ids, in.floats({700, 9}))};
    }},
    {"scatter_twice", [](Inputs& in) -> Values {
      const Value table = exp(in.floats({6})), ids = in.integers({4}, 6, kI64);
      const Value once = scatter_add(table, ids, in.floats({4}));
      return {once * table, scatter_add(once, ids, gather(once, ids))};
    }},
    {"scatter_a_table_into_itself", [](Inputs& in) -> Values {
      const Value table = exp(in.floats({3, 2}));
      return {scatter_add(table, in.given({kI32, {3}}, {1, 2, 1}), table)};
    }},
    {"count_ids", [](Inputs& in) -> Values {
      return {scatter_add(zeros({kI32, {5}}), in.integers({20}, 5), constant(1, {kI32, {20}}))};
    }},
    {"sparse_uses", [](Inputs& in) -> Values {
      const Value ids = in.given({kI32, {2, 3}}, {7, 1, 7, 7, 0, 1});
      const Value g = scatter_add(zeros({kF32, {9, 4}}), ids, in.floats({2, 3, 4}));
      const Value w = in.floats({9, 4}), scale = in.positive({});
      return {sum(tanh(g) * g), -g / scale + w, w - g * 3, g + g * g};
    }},
    {"dense_uses", [](Inputs& in) -> Values {
      const Value ids = in.given({kI32, {3}}, {4, 1, 4}), w = in.floats({6, 2});
      const auto g = [&] { return scatter_add(zeros(w.type()), ids, in.floats({3, 2})); };
      return {sum(exp(g())), g() - w, sum(g(), {0}), g() * 2, sum(g() + 1), sum(g() * w)};
    }},
  }};
}

Group state_cases() {
  return {"state", {
    {"accumulate", [](Inputs& in) -> Values {
      const Value total = in.global({3, 5}, Global::Kind::kState);
      in.update(total, total + in.floats({5}));
      return {total};
    }},
    {"transpose_in_place", [](Inputs& in) -> Values {
      const Value w = in.global({37, 37});
      in.update(w, transpose(w) * 0.5 + w);
      const Value v = in.global({4, 4});
      in.update(v, transpose(v));
      return {slice(v, 0, 1, 1)};
    }},
    {"shift_in_place", [](Inputs& in) -> Values {
      const Value w = in.global({301}, Global::Kind::kState);
      in.update(w, concat({in.floats({1}), slice(w, 0, 0, 300)}));
      return {};
    }},
    {"center_in_place", [](Inputs& in) -> Values {
      const Value w = in.global({9, 40});
      in.update(w, w - slice(w, 0, 0, 1) + max(w, {1}, kKeepAxes));
      return {};
    }},
    {"square_in_place", [](Inputs& in) -> Values {
      const Value w = in.global({9, 9});
      in.update(w, matmul(w, w));
      return {};
    }},
    {"rotate_globals", [](Inputs& in) -> Values {
      const Value a = in.global({5}), b = in.global({5}), c = in.global({5});
      in.update(a, b);
      in.update(b, c);
      in.update(c, a);
      return {};
    }},
    {"read_after_store", [](Inputs& in) -> Values {
      const Value w = in.global({4, 6}), x = in.floats({3, 4});
      const Value next = w * 0.5 + 1;
      in.update(w, next);
      return {matmul(x, next), matmul(x, w), next};
    }},
    {"store_what_exists", [](Inputs& in) -> Values {
      const Value a = in.global({3}), b = in.global({3}), c = in.global({3}), d = in.global({3});
      const Value x = in.floats({3});
      const Value y = x * a;
      in.update(a, x);
      in.update(b, y);
      in.update(c, y);
      in.update(d, d);
      return {y + b};
    }},
    {"scatter_in_place", [](Inputs& in) -> Values {
      const Value w = in.global({6, 3}), ids = in.given({kI32, {3}}, {2, 5, 2});
      in.update(w, scatter_add(w, ids, gather(w, ids - 1) + gather(w, ids)));
      return {sum(w, {0})};
    }},
    {"train_a_layer", [](Inputs& in) -> Values {
      const Value w = in.global({11, 7}), x = in.floats({5, 7});
      const Value y = tanh(matmul(x, transpose(w)));
      in.update(w, w - 0.1 * gradient(sum(y * y), {w})[0]);
      return {y};
    }},
    {"train_a_table", [](Inputs& in) { return train_table(in, {23, 5}, in.integers({4, 3}, 6)); }},
    {"train_one_row", [](Inputs& in) { return train_table(in, {4, 2, 3}, in.integers({}, 4)); }},
    {"train_a_full_table", [](Inputs& in) { return train_table(in, {3, 5}, in.integers({8}, 3)); }},
    {"train_a_tied_table", [](Inputs& in) -> Values {
      const Value table = in.global({13, 6});
      const Value scores = matmul(gather(table, in.integers({5}, 4)), transpose(table));
      in.update(table, table - 0.1 * gradient(sum(tanh(scores)), {table})[0]);
      return {scores};
    }},
  }};
}

// clang-format on

}  // namespace lmc::testing
