#include "compiler/ir/module.h"

#include "support/error.h"

namespace lmc {
namespace {

template <class Items>
const auto& find_named(const Items& items, std::string_view kind, std::string_view name) {
  for (const auto& item : items) {
    if (item.name == name) return item;
  }
  std::vector<std::string_view> names;
  for (const auto& item : items) names.push_back(item.name);
  throw Error("the model has no {} '{}': it has {}", kind, name,
              names.empty() ? "none" : join(names, ", "));
}

}  // namespace

Fill Fill::constant(Number number) {
  if (const std::optional<int64_t> wide = number.wide()) {
    throw Error("a fill is an f64, which cannot hold {}: start from 0, and add it as a constant",
                *wide);
  }
  return {Kind::kConstant, number.nearest()};
}

std::string to_string(Global::Kind kind) {
  if (kind == Global::Kind::kParameter) return "parameter";
  return kind == Global::Kind::kState ? "state" : "derived";
}

const Global& Module::global(std::string_view name) const {
  return find_named(globals, "parameter or state", name);
}

const Function& Module::function(std::string_view name) const {
  return find_named(functions, "entry point", name);
}

}  // namespace lmc
