#include "tools/reference/operations.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

#include "compiler/ir/op_def.h"
#include "compiler/ops/array.h"
#include "compiler/ops/contraction.h"
#include "support/error.h"
#include "tools/reference/philox.h"

namespace lmc::reference {
namespace {

using Strides = std::vector<int64_t>;

Strides dense_strides(const Extents& extents) {
  Strides strides(extents.size());
  std::exclusive_scan(extents.rbegin(), extents.rend(), strides.rbegin(), int64_t{1},
                      std::multiplies());
  return strides;
}

/// Calls visit(i, offset) for the i-th index of `extents`, with its offset under `strides`.
void for_each_offset(const Extents& extents, const Strides& strides, const auto& visit) {
  Extents index(extents.size());
  int64_t offset = 0;
  for (int64_t i = 0, n = count(extents); i < n; ++i) {
    visit(i, offset);
    for (size_t axis = extents.size(); axis-- > 0;) {
      offset += strides[axis];
      if (++index[axis] < extents[axis]) break;
      offset -= strides[axis] * extents[axis];
      index[axis] = 0;
    }
  }
}

Elements read_strided(const Operation& op, const Strides& strides, int64_t start = 0) {
  const Elements& x = op.operands[0]->elements;
  Elements y(count(op.extents));
  for_each_offset(op.extents, strides, [&](int64_t i, int64_t at) { y[i] = x.at(start + at); });
  return y;
}

void write_block(Elements& whole, const Extents& extents, int64_t start, const Tensor& block) {
  for_each_offset(block.extents, dense_strides(extents),
                  [&](int64_t i, int64_t at) { whole.at(start + at) = block.elements[i]; });
}

/// An i32 wraps around. So does an i64, but only after a double has ceased to hold it.
double as_integer(const Operation& op, double x) {
  if (op.node.result().dtype() == DType::kI32) return static_cast<int32_t>(static_cast<int64_t>(x));
  if (std::abs(x) < 0x1p53) return x;
  throw Error(
      "the interpreter holds integers up to 2^53, and {} gives {}\n"
      "  to fix: compare with --reference stepwise",
      op.node, x);
}

/// f(a, b) in the result's type.
double apply(const Operation& op, const auto& f, double a, double b) {
  const DType dtype = op.node.result().dtype();
  if (is_float(dtype)) return f(a, b);
  if (dtype == DType::kI64) return as_integer(op, f(a, b));
  const auto exact = static_cast<int64_t>(f(static_cast<int64_t>(a), static_cast<int64_t>(b)));
  return static_cast<int32_t>(exact);
}

// Sources.

Elements constant(const Operation& op) {
  const Dim* dim = std::get_if<Dim>(&op.node.attributes.at("value"));
  const double value = dim ? dim->evaluate(op.dimensions) : op.node.number("value");
  return Elements(count(op.extents), value);
}

Elements array(const Operation& op) {
  Elements y;
  for (const Number& element : elements_of(op.node)) y.push_back(element.nearest());
  return y;
}

Elements iota(const Operation& op) {
  Strides strides(op.extents.size());
  strides[op.node.integer("axis")] = 1;
  Elements y(count(op.extents));
  for_each_offset(op.extents, strides, [&](int64_t i, int64_t index) { y[i] = index; });
  return y;
}

Elements random(const Operation& op) {
  const auto seed = static_cast<int64_t>(op.operands[0]->elements[0]);
  const auto counter = static_cast<int64_t>(op.operands[1]->elements[0]);
  const auto low = [](int64_t x) { return static_cast<uint32_t>(x); };
  const auto high = [](int64_t x) { return static_cast<uint32_t>(x >> 32); };
  const uint32_t stream = low(op.node.integer("stream"));
  Elements y(count(op.extents));
  for (int64_t i = 0; i < std::ssize(y); ++i) {
    const auto words =
        philox({low(i / 4), high(i / 4), low(counter), stream}, {low(seed), high(seed)});
    y[i] = std::ldexp(words.at(i % 4) >> 8, -24);
  }
  return y;
}

// Elementwise ops.

template <double (*f)(double)>
Elements unary(const Operation& op) {
  Elements y = op.operands[0]->elements;
  for (double& element : y) element = f(element);
  return y;
}

template <auto f>
Elements binary(const Operation& op) {
  Elements y = op.operands[0]->elements;
  std::ranges::transform(y, op.operands[1]->elements, y.begin(), f);
  return y;
}

/// An operation that integers have too.
template <auto f>
Elements arithmetic(const Operation& op) {
  Elements y = op.operands[0]->elements;
  const Elements& second = op.operands.back()->elements;
  std::ranges::transform(y, second, y.begin(),
                         [&](double a, double b) { return apply(op, f, a, b); });
  return y;
}

constexpr auto kNegate = [](auto x, auto /*again*/) { return -x; };
constexpr auto kAbs = [](auto x, auto /*again*/) { return std::abs(x); };
constexpr auto kQuotient = [](auto a, auto b) { return b == 0 ? 0 : std::trunc(a / b); };
double sign(double x) { return x == 0 || std::isnan(x) ? 0 : std::copysign(1.0, x); }
double opposite(double truth) { return 1 - truth; }
double round_to_even(double x) {
  const bool is_half = std::abs(x - std::trunc(x)) == 0.5;
  return is_half ? 2 * std::round(x / 2) : std::round(x);
}
double power(double x, double y) { return std::pow(x, y); }
double rsqrt(double x) { return 1 / std::sqrt(x); }
double sigmoid(double x) { return std::exp(std::min(x, 0.0)) / (1 + std::exp(-std::abs(x))); }
double larger(double a, double b) { return std::isunordered(a, b) ? NAN : std::max(a, b); }
double smaller(double a, double b) { return -larger(-a, -b); }

Elements copy(const Operation& op) { return op.operands[0]->elements; }

Elements select(const Operation& op) {
  Elements y = op.operands[0]->elements;
  for (size_t i = 0; i < y.size(); ++i) y[i] = op.operands[y[i] != 0 ? 1 : 2]->elements[i];
  return y;
}

Elements cast(const Operation& op) {
  const Type& to = op.node.result().type();
  Elements y = op.operands[0]->elements;
  if (to.is_float()) return y;
  for (double& element : y)
    element = to.dtype == DType::kBool ? element != 0 : as_integer(op, std::trunc(element));
  return y;
}

// Movement.

Elements transpose(const Operation& op) {
  const Strides dense = dense_strides(op.operands[0]->extents);
  Strides strides;
  for (int64_t axis : op.node.axes("permutation")) strides.push_back(dense[axis]);
  return read_strided(op, strides);
}

Elements broadcast(const Operation& op) {
  Extents aligned = op.operands[0]->extents;
  aligned.insert(aligned.begin(), op.extents.size() - aligned.size(), 1);
  Strides strides = dense_strides(aligned);
  for (size_t axis = 0; axis < aligned.size(); ++axis) {
    if (aligned[axis] == 1) strides[axis] = 0;
  }
  return read_strided(op, strides);
}

Elements slice(const Operation& op) {
  const Strides strides = dense_strides(op.operands[0]->extents);
  const int64_t start = op.node.dim("start").evaluate(op.dimensions);
  return read_strided(op, strides, start * strides[op.node.integer("axis")]);
}

Elements concat(const Operation& op) {
  const int64_t axis = op.node.integer("axis");
  Elements y(count(op.extents));
  int64_t start = 0;
  for (const Tensor* part : op.operands) {
    write_block(y, op.extents, start * dense_strides(op.extents)[axis], *part);
    start += part->extents[axis];
  }
  return y;
}

Elements pad(const Operation& op) {
  Elements y(count(op.extents));
  write_block(y, op.extents, 0, *op.operands[0]);
  return y;
}

/// Calls visit(i, offset) for the i-th element of staggered rows, with its offset in straight ones.
void for_each_staggered(const Operation& op, const Extents& staggered, const Extents& straight,
                        const auto& visit) {
  const int64_t taps = op.node.integer("axis");
  Strides strides = dense_strides(straight);
  strides[taps] += strides[taps + 1] * op.node.integer("dilation");
  strides[taps + 1] *= op.node.integer("stride");
  for_each_offset(staggered, strides, visit);
}

Elements stagger(const Operation& op) {
  const Tensor& x = *op.operands[0];
  Elements y(count(op.extents));
  for_each_staggered(op, op.extents, x.extents,
                     [&](int64_t i, int64_t at) { y[i] = x.elements.at(at); });
  return y;
}

Elements unstagger(const Operation& op) {
  const Tensor& x = *op.operands[0];
  Elements y(count(op.extents));
  for_each_staggered(op, x.extents, op.extents,
                     [&](int64_t i, int64_t at) { y.at(at) = x.elements[i]; });
  return y;
}

// Reductions.

Elements reduce(const Operation& op, double identity, const auto& combine) {
  const Tensor& x = *op.operands[0];
  Strides strides = dense_strides(op.extents);
  for (int64_t axis : op.node.axes("axes")) strides.insert(strides.begin() + axis, 0);
  Elements y(count(op.extents), identity);
  for_each_offset(x.extents, strides,
                  [&](int64_t i, int64_t at) { y[at] = combine(y[at], x.elements[i]); });
  return y;
}

Elements reduce_sum(const Operation& op) {
  return reduce(op, 0, [&](double a, double b) { return apply(op, std::plus(), a, b); });
}
Elements reduce_max(const Operation& op) { return reduce(op, -INFINITY, larger); }
Elements reduce_min(const Operation& op) { return reduce(op, INFINITY, smaller); }

// Products and indexing.

Elements matmul(const Operation& op) {
  const Elements& a = op.operands[0]->elements;
  const Elements& b = op.operands[1]->elements;
  const int64_t depth = op.operands[1]->extents[0];
  const int64_t columns = op.operands[1]->extents[1];
  Elements y(count(op.extents));
  for (int64_t i = 0; i * columns < std::ssize(y); ++i) {
    for (int64_t k = 0; k < depth; ++k) {
      const double factor = a[i * depth + k];
      for (int64_t j = 0; j < columns; ++j) y[i * columns + j] += factor * b[k * columns + j];
    }
  }
  return y;
}

/// Of a tensor whose axes have the letters `own`, along each of `all`.
Strides strides_along(const std::string& all, const std::string& own, const Extents& extents) {
  const Strides dense = dense_strides(extents);
  Strides strides(all.size());
  for (size_t axis = 0; axis < own.size(); ++axis) strides[all.find(own[axis])] = dense[axis];
  return strides;
}

Elements contract(const Operation& op) {
  if (is_matmul(op.node)) return matmul(op);
  const Contraction c = Contraction::of(op.node);
  const Tensor& a = *op.operands[0];
  const Tensor& b = *op.operands[1];
  const auto offsets = [](const std::string& letters, const Extents& extents, const Factor& factor,
                          const Tensor& x) {
    const Strides strides = strides_along(letters + factor.letters, factor.letters, x.extents);
    std::vector<int64_t> all;
    for_each_offset(extents, strides, [&](int64_t, int64_t at) { all.push_back(at); });
    return all;
  };
  Extents summed;
  for (const char letter : c.summed()) summed.push_back(a.extents[c.a.letters.find(letter)]);
  const auto a_terms = offsets(c.summed(), summed, c.a, a);
  const auto b_terms = offsets(c.summed(), summed, c.b, b);
  const auto a_starts = offsets(c.result, op.extents, c.a, a);
  const auto b_starts = offsets(c.result, op.extents, c.b, b);
  Elements y(count(op.extents));
  for (size_t i = 0; i < y.size(); ++i) {
    for (size_t k = 0; k < a_terms.size(); ++k)
      y[i] += a.elements[a_starts[i] + a_terms[k]] * b.elements[b_starts[i] + b_terms[k]];
  }
  return y;
}

/// One term of a convolution, as row-major positions within a channel.
struct Link {
  int64_t input = 0;
  int64_t tap = 0;
  int64_t output = 0;
};

std::vector<Link> links(const Node& node, const Extents& input, const Extents& weight,
                        const Extents& output) {
  std::vector<Link> all(1);
  for (size_t axis = 2; axis < input.size(); ++axis) {
    const auto option = [&](const char* name) { return node.axes(name)[axis - 2]; };
    for (const Link& outer : std::exchange(all, {})) {
      for (int64_t i = 0; i < output[axis]; ++i) {
        for (int64_t k = 0; k < weight[axis]; ++k) {
          const int64_t at = i * option("strides") + k * option("dilations") - option("before");
          if (at < 0 || at >= input[axis]) continue;
          all.push_back({outer.input * input[axis] + at, outer.tap * weight[axis] + k,
                         outer.output * output[axis] + i});
        }
      }
    }
  }
  return all;
}

/// A transposed one sends each term the other way.
template <bool is_transposed>
Elements convolution(const Operation& op) {
  const Tensor& x = *op.operands[0];
  const Tensor& w = *op.operands[1];
  const Extents& input = is_transposed ? op.extents : x.extents;
  const Extents& output = is_transposed ? x.extents : op.extents;
  const auto start = [](const Extents& extents, int64_t row, int64_t channel) {
    return (row * extents[1] + channel) * dense_strides(extents)[1];
  };
  Elements y(count(op.extents));
  if (y.empty() || x.elements.empty()) return y;
  const std::vector<Link> terms = links(op.node, input, w.extents, output);
  for (int64_t row = 0; row < input[0]; ++row) {
    for (int64_t o = 0; o < w.extents[0]; ++o) {
      const int64_t group = o / (w.extents[0] / op.node.integer("groups"));
      for (int64_t c = 0; c < w.extents[1]; ++c) {
        const Link first{start(input, row, group * w.extents[1] + c), start(w.extents, o, c),
                         start(output, row, o)};
        for (const Link& link : terms) {
          const int64_t in = first.input + link.input;
          const int64_t out = first.output + link.output;
          y[is_transposed ? in : out] +=
              x.elements[is_transposed ? out : in] * w.elements[first.tap + link.tap];
        }
      }
    }
  }
  return y;
}

/// The second operand's elements, checked against the extent that they index.
std::vector<int64_t> indices(const Operation& op, int64_t extent) {
  const Elements& elements = op.operands[1]->elements;
  for (double index : elements) {
    if (index < 0 || index >= extent) throw Error("{}: no index {} in {}", op.node, index, extent);
  }
  return {elements.begin(), elements.end()};
}

Elements gather(const Operation& op) {
  const Tensor& table = *op.operands[0];
  const int64_t width = dense_strides(table.extents)[0];
  Elements y;
  for (int64_t row : indices(op, table.extents[0])) {
    std::copy_n(table.elements.begin() + row * width, width, std::back_inserter(y));
  }
  return y;
}

Elements pick(const Operation& op) {
  const Tensor& x = *op.operands[0];
  Elements y;
  for (int64_t column : indices(op, x.extents.back())) {
    y.push_back(x.elements[y.size() * x.extents.back() + column]);
  }
  return y;
}

Elements scatter_add(const Operation& op) {
  const int64_t width = dense_strides(op.extents)[0];
  Elements y = op.operands[0]->elements;
  auto update = op.operands[2]->elements.begin();
  for (int64_t row : indices(op, op.extents[0])) {
    for (double& sum : std::span(y).subspan(row * width, width))
      sum = apply(op, std::plus(), sum, *update++);
  }
  return y;
}

const std::map<std::string_view, Elements (*)(const Operation&)> kOperations = {
    {"constant", constant},
    {"array", array},
    {"iota", iota},
    {"random", random},
    {"add", arithmetic<std::plus{}>},
    {"subtract", arithmetic<std::minus{}>},
    {"multiply", arithmetic<std::multiplies{}>},
    {"divide", binary<std::divides{}>},
    {"quotient", arithmetic<kQuotient>},
    {"maximum", binary<larger>},
    {"minimum", binary<smaller>},
    {"equal", binary<std::equal_to{}>},
    {"less", binary<std::less{}>},
    {"less_equal", binary<std::less_equal{}>},
    {"negate", arithmetic<kNegate>},
    {"abs", arithmetic<kAbs>},
    {"exp", unary<std::exp>},
    {"log", unary<std::log>},
    {"expm1", unary<std::expm1>},
    {"log1p", unary<std::log1p>},
    {"pow", binary<power>},
    {"sqrt", unary<std::sqrt>},
    {"rsqrt", unary<rsqrt>},
    {"tanh", unary<std::tanh>},
    {"sigmoid", unary<sigmoid>},
    {"erf", unary<std::erf>},
    {"sin", unary<std::sin>},
    {"cos", unary<std::cos>},
    {"floor", unary<std::floor>},
    {"round", unary<round_to_even>},
    {"sign", unary<sign>},
    {"logical_and", binary<smaller>},
    {"logical_or", binary<larger>},
    {"logical_xor", binary<std::not_equal_to{}>},
    {"logical_not", unary<opposite>},
    {"select", select},
    {"cast", cast},
    {"stop_gradient", copy},
    {"custom_gradient", copy},
    {"backward_argument", copy},
    {"reshape", copy},
    {"transpose", transpose},
    {"broadcast", broadcast},
    {"slice", slice},
    {"concat", concat},
    {"pad", pad},
    {"stagger", stagger},
    {"unstagger", unstagger},
    {"reduce_sum", reduce_sum},
    {"reduce_max", reduce_max},
    {"reduce_min", reduce_min},
    {"contract", contract},
    {"convolution", convolution<false>},
    {"transposed_convolution", convolution<true>},
    {"gather", gather},
    {"pick", pick},
    {"scatter_add", scatter_add},
};

}  // namespace

Extents evaluate(const Shape& shape, const Bindings& dimensions) {
  Extents extents;
  for (const Dim& dim : shape) extents.push_back(dim.evaluate(dimensions));
  return extents;
}

int64_t count(const Extents& extents) {
  return std::reduce(extents.begin(), extents.end(), int64_t{1}, std::multiplies());
}

Elements compute(const Operation& operation) {
  const auto found = kOperations.find(operation.node.op().name);
  if (found == kOperations.end()) throw Error("the interpreter cannot run {}", operation.node);
  return found->second(operation);
}

}  // namespace lmc::reference
