#include "tools/compiling/plan/shape_inputs.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <optional>
#include <random>

#include "runtime/core/dtype.h"
#include "support/error.h"
#include "tools/compiling/model/value_dimensions.h"
#include "tools/compiling/plan/compile_model.h"
#include "tools/reference/interpreter.h"

namespace lmc {
namespace {

constexpr int kStarts = 50;
constexpr int kMoves = 400;
constexpr double kLargestError = 1e9;

/// A seeded walk, which changes one element at a time and keeps what does no harm.
class Search {
 public:
  Search(const Module& sized, const Limiter& limit)
      : dimensions_(sized.dimensions),
        function_(sized.functions.front()),
        limit_(limit),
        interpreter_(sized) {
    for (const auto& [name, extent] : dimensions_) guesses_.push_back(static_cast<double>(extent));
  }

  std::optional<NamedElements> run() {
    for (int start = 0; start < kStarts; ++start) {
      NamedElements inputs = first_guess();
      double error = error_of(inputs);
      for (int move = 0; move < kMoves && error > 0; ++move) {
        NamedElements moved = with_one_change(inputs, error);
        const double new_error = error_of(moved);
        if (new_error > error) continue;
        inputs = std::move(moved);
        error = new_error;
      }
      if (error == 0) return inputs;
    }
    return std::nullopt;
  }

 private:
  template <class List>
  auto& any_of(List& list) {
    return list[random_() % list.size()];
  }

  double allowed(Value input, double number) const {
    if (input.dtype() == DType::kBool) number = std::clamp(number, 0.0, 1.0);
    return limit_ ? limit_(input.name(), number) : number;
  }

  NamedElements first_guess() {
    NamedElements inputs;
    for (const Value input : function_.body.arguments()) {
      Elements& elements = inputs[input.name()];
      elements.resize(input.type().elements().extent());
      for (double& element : elements) element = allowed(input, any_of(guesses_));
    }
    return inputs;
  }

  NamedElements with_one_change(NamedElements inputs, double error) {
    const Value input = any_of(function_.body.arguments());
    Elements& elements = inputs[input.name()];
    if (elements.empty()) return inputs;
    double& element = any_of(elements);
    const Elements moves{any_of(guesses_), element + error, element - error, element + 1,
                         element - 1};
    element = allowed(input, any_of(moves));
    return inputs;
  }

  /// How far the dimensions are from the model's, and one more for each broken condition.
  double error_of(const NamedElements& inputs) {
    for (const auto& [name, elements] : inputs) interpreter_.write(name, elements);
    interpreter_.run(function_.name);
    double error = 0;
    for (const std::string& name : function_.output_names) {
      const auto dimension = dimensions_.find(name);
      const double wanted =
          dimension == dimensions_.end() ? 1 : static_cast<double>(dimension->second);
      error += std::abs(interpreter_.read(name).at(0) - wanted);
    }
    return std::fmin(error, kLargestError);
  }

  const Bindings& dimensions_;
  const Function& function_;
  const Limiter& limit_;
  Interpreter interpreter_;
  Elements guesses_{-1, 0, 1, 2, 3, 4};
  std::minstd_rand random_;
};

void write_elements(lmc_instance* instance, const lmc_tensor_info& info, const Elements& elements) {
  std::string bytes(info.bytes, '\0');
  runtime::convert(elements.data(), LMC_F64, bytes.data(), info.dtype, std::ssize(elements));
  lmc_view view{.data = bytes.data(), .memory = LMC_HOST, .dtype = info.dtype, .rank = info.rank};
  std::copy_n(info.shape, info.rank, view.shape);
  std::exclusive_scan(std::make_reverse_iterator(info.shape + info.rank),
                      std::make_reverse_iterator(+info.shape),
                      std::make_reverse_iterator(view.byte_strides + info.rank),
                      runtime::size_of(info.dtype), std::multiplies());
  check(lmc_write(instance, info.name, &view));
}

}  // namespace

NamedElements find_shape_inputs(const Module& module, const std::string& entry,
                                const Limiter& limit) {
  const auto checks = [&entry](const Function& each) { return checks_inputs_of(each, entry); };
  const auto function = std::ranges::find_if(module.functions, checks);
  if (function == module.functions.end()) return {};
  const Module sized = function_alone(module, function->name, {});
  if (std::optional<NamedElements> found = Search(sized, limit).run()) return *std::move(found);
  std::vector<std::string> names;
  for (const Value input : function->body.arguments()) names.push_back(strf("'{}'", input.name()));
  throw Error(
      "found no values of {} that give the shapes which @{} is compiled for\n"
      "  to fix: give inputs and --dim that agree",
      join(names, ", "), entry);
}

void write_shape_inputs(lmc_instance* instance, const lmc_plan& plan, const std::string& entry) {
  if (lmc_plan_entry_input(&plan, dimension_function_of(entry).c_str(), 0) == nullptr) return;
  for (const auto& [name, elements] : find_shape_inputs(model_of_plan(plan, "the plan"), entry)) {
    write_elements(instance, *lmc_plan_find_tensor(&plan, name.c_str()), elements);
  }
}

}  // namespace lmc
