// NumPy's notations for a contraction.
#include "compiler/ops/einsum.h"

#include <algorithm>
#include <cctype>
#include <map>
#include <ranges>

#include "compiler/ir/origin.h"
#include "compiler/ir/rewrite.h"
#include "compiler/ops/checks.h"
#include "compiler/ops/ops.h"

namespace lmc {
namespace {

constexpr std::string_view kEllipsis = "...";
constexpr std::string_view kDigits = "9876543210";

bool is_letter(char c) { return std::isalpha(static_cast<unsigned char>(c)) != 0; }

/// Without its ellipsis.
std::string letters_in(std::string term) {
  if (const size_t at = term.find(kEllipsis); at != std::string::npos) term.erase(at, 3);
  if (!std::ranges::all_of(term, is_letter))
    throw Error("'{}' must be letters, with at most one '...'", term);
  return term;
}

std::string with_digits(std::string term, size_t count) {
  if (count > kDigits.size()) throw Error("'...' stands for more than {} axes", kDigits.size());
  const size_t at = term.find(kEllipsis);
  return at == std::string::npos ? term : term.replace(at, 3, kDigits.substr(10 - count));
}

/// The extent of each letter. One of 1 stretches, as in NumPy.
std::map<char, Dim> extents_of(const std::vector<Factor>& operands) {
  std::map<char, std::pair<Dim, Value>> known;
  for (const auto& [x, letters] : operands) {
    for (size_t axis = 0; axis < letters.size(); ++axis) {
      const Dim& own = x.shape()[axis];
      auto& [extent, source] = known.try_emplace(letters[axis], own, x).first->second;
      if (extent == own) continue;
      if (letters.find(letters[axis]) < axis || (extent != 1 && own != 1)) {
        throw Error("{} is {} in {}, but {} in {}",
                    is_letter(letters[axis]) ? strf("'{}'", letters[axis]) : "a leading axis",
                    extent, describe(source), own, describe(x));
      }
      if (own != 1) std::tie(extent, source) = std::tie(own, x);
    }
  }
  std::map<char, Dim> extents;
  for (const auto& [letter, first] : known) extents.emplace(letter, first.first);
  return extents;
}

Factor sum_away(Factor x, int64_t axis) {
  Shape rest = x.value.shape();
  rest.erase(rest.begin() + axis);
  x.value = x.value.shape()[axis] == 1 ? reshape(x.value, rest) : sum(x.value, {axis});
  x.letters.erase(axis, 1);
  return x;
}

/// Leaves only the axes that a contraction takes: those that the result or another operand has too.
Factor prepared(Factor x, const std::map<char, Dim>& extents, std::string_view elsewhere) {
  for (auto axis = std::ssize(x.letters); axis-- > 0;) {
    const char letter = x.letters[axis];
    if (const auto first = static_cast<int64_t>(x.letters.find(letter)); first < axis) {
      const Type positions{DType::kI32, x.value.shape()};
      const Value along_first = iota(positions, first);
      x.value = select(equal(along_first, iota(positions, axis)), x.value, 0);
    } else if (x.value.shape()[axis] == extents.at(letter) &&
               elsewhere.find(letter) != std::string_view::npos) {
      continue;
    }
    x = sum_away(x, axis);
  }
  return x;
}

Value evaluate(Subscripts subscripts) {
  std::vector<Factor>& operands = subscripts.operands;
  const std::map<char, Dim> extents = extents_of(operands);
  const auto letters_besides = [&](const Factor& own) {
    std::string letters = subscripts.result;
    for (const Factor& other : operands) letters += &other == &own ? "" : other.letters;
    return letters;
  };
  // The second round is for a letter that was shared only with an axis that stretches.
  for (int round = 0; round < 2; ++round) {
    for (Factor& x : operands) x = prepared(x, extents, letters_besides(x));
  }
  while (operands.size() > 1) {
    const Factor a = operands.front();
    operands.erase(operands.begin());
    Factor& b = operands.front();
    const std::string needed = letters_besides(b);
    std::string kept;
    for (const char letter : needed) {
      if ((a.has(letter) || b.has(letter)) && kept.find(letter) == std::string::npos)
        kept += letter;
    }
    // What came of 16-bit operands is f32.
    b = {contract({a, {cast(b.value, a.value.dtype()), b.letters}, kept}), kept};
  }
  return operands.front().as(subscripts.result);
}

/// Its errors start with `context`.
Value evaluate(std::string_view equation, const Values& operands, std::string_view context) {
  try {
    for (const Value x : operands) {
      if (x.dtype() == DType::kBool) throw Error("needs numbers, but got {}", describe(x));
      if (x.dtype() == operands[0].dtype()) continue;
      throw Error("the element types of {} and {} differ; cast one", describe(operands[0]),
                  describe(x));
    }
    return evaluate(Subscripts(equation, operands));
  } catch (const Error& error) {
    throw Error("{}: {}", context, error.what());
  }
}

}  // namespace

Subscripts::Subscripts(std::string_view text, const Values& values) {
  std::string left(text);
  std::erase(left, ' ');
  const size_t arrow = left.find("->");
  const std::string right = arrow == std::string::npos ? "" : left.substr(arrow + 2);
  left = left.substr(0, arrow) + ",";
  if (const auto terms = std::ranges::count(left, ','); terms != std::ssize(values))
    throw Error("it has {} terms for {} operands", terms, values.size());

  std::string all;
  size_t broadcast_rank = 0;
  for (const Value x : values) {
    const std::string term = left.substr(0, left.find(','));
    left.erase(0, term.size() + 1);
    const std::string letters = letters_in(term);
    const int64_t more = x.rank() - std::ssize(letters);
    if (more < 0 || (more > 0 && letters == term))
      throw Error("'{}' does not have a letter for each axis of {}", term, describe(x));
    operands.push_back({x, with_digits(term, more)});
    broadcast_rank = std::max<size_t>(broadcast_rank, more);
    all += letters;
  }
  if (arrow == std::string::npos) {
    std::ranges::copy_if(all, std::back_inserter(result),
                         [&](char letter) { return std::ranges::count(all, letter) == 1; });
    std::ranges::sort(result);
    result = with_digits(std::string(kEllipsis) + result, broadcast_rank);
    return;
  }
  for (const char letter : letters_in(right)) {
    if (std::ranges::count(right, letter) > 1 || std::ranges::count(all, letter) == 0)
      throw Error("'{}' must be once in the result, and in an operand", letter);
  }
  result = with_digits(right, broadcast_rank);
}

Value einsum(std::string_view equation, const Values& operands) {
  const Origin origin("einsum");
  return evaluate(equation, operands, strf("einsum '{}'", equation));
}

Value matmul(Value a, Value b) {
  if (a.rank() == 0 || b.rank() == 0 || (b.rank() == 2 && b.type().is_float()))
    return create(kContract, {a, b}).result();
  const Origin origin("matmul");
  if (a.shape().back() != b.shape()[std::max<int64_t>(b.rank() - 2, 0)]) {
    throw Error("matmul: cannot multiply {} by {}: the shapes must be [...,k] and [...,k,n] or [k]",
                describe(a), describe(b));
  }
  const std::string_view rows = a.rank() > 1 ? "i" : "";
  const std::string_view columns = b.rank() > 1 ? "j" : "";
  return evaluate(strf("...{0}k,...k{1}->...{0}{1}", rows, columns), {a, b}, "matmul");
}

}  // namespace lmc
