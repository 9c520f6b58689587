#include "tools/lmc/import_options.h"

#include <charconv>

#include "tools/common/failures.h"

namespace lmc {
namespace {

/// One NAME=VALUE of an option.
struct Pair {
  Pair(const char* option, const char* form, const std::string& text)
      : option(option), form(form), text(text) {
    const size_t equals = text.rfind('=');
    if (equals == 0 || equals == std::string::npos) refuse();
    name = text.substr(0, equals);
    value = text.substr(equals + 1);
  }

  [[noreturn]] void refuse() const {
    throw UsageError("{}: expected {}, not '{}'", option, form, text);
  }

  /// The value's parts between commas.
  std::vector<std::string> list() const {
    std::vector<std::string> parts(value.empty() ? 0 : 1);
    for (const char c : value) {
      if (c == ',') {
        parts.emplace_back();
      } else {
        parts.back() += c;
      }
    }
    return parts;
  }

  void add_to(auto& map, const std::string& input, auto given) const {
    if (!map.emplace(input, std::move(given)).second) {
      throw UsageError("{}: the input '{}' is given twice", option, input);
    }
  }

  const char* option;
  const char* form;
  std::string text;
  std::string name;
  std::string value;
};

template <class T>
std::optional<T> parse(const std::string& text) {
  T number{};
  const char* end = text.data() + text.size();
  const auto [stop, error] = std::from_chars(text.data(), end, number);
  return stop == end && error == std::errc() ? std::optional(number) : std::nullopt;
}

Number to_number(const Pair& pair, const std::string& word) {
  if (word == "true" || word == "false") return word == "true" ? 1 : 0;
  if (const std::optional<int64_t> integer = parse<int64_t>(word)) return *integer;
  if (const std::optional<double> number = parse<double>(word)) return *number;
  pair.refuse();
}

}  // namespace

onnx::ImportOptions options_of(const ImportCommand& command) {
  // Whether weights are tied shows only in training.
  using enum onnx::EqualWeights;
  const bool trains = !command.loss.empty();
  const bool needs_answer = trains && command.equal_weights.empty();
  onnx::ImportOptions options{.names_batch = trains,
                              .equal_weights = needs_answer                        ? kRefused
                                               : command.equal_weights == "shared" ? kShared
                                                                                   : kSeparate};
  for (const std::string& text : command.constants) {
    const Pair pair("--const", "INPUT=VALUE, with numbers between commas, true or false", text);
    std::vector<Number> numbers;
    for (const std::string& word : pair.list()) numbers.push_back(to_number(pair, word));
    pair.add_to(options.constants, pair.name, numbers);
  }
  for (const std::string& text : command.states) {
    const Pair pair("--state", "OUTPUT=INPUT", text);
    pair.add_to(options.states, pair.value, pair.name);
  }
  for (const std::string& text : command.shapes) {
    const Pair pair("--shape", "INPUT=N,N with whole numbers, such as x=1,576", text);
    Extents extents;
    for (const std::string& word : pair.list()) {
      if (extents.emplace_back(parse<int64_t>(word).value_or(-1)) < 0) pair.refuse();
    }
    pair.add_to(options.shapes, pair.name, extents);
  }
  return options;
}

}  // namespace lmc
