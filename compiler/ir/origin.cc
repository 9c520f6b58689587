#include "compiler/ir/origin.h"

#include <utility>

#include "support/format.h"

namespace lmc {
namespace {

constexpr std::string_view kAt = " at ";

thread_local const Origin* innermost = nullptr;

}  // namespace

Origin::Origin(std::string function, std::string place)
    : function_(std::move(function)),
      place_(std::move(place)),
      outer_(std::exchange(innermost, this)) {}

Origin::Origin(std::string_view function)
    : Origin(
          innermost && !innermost->function_.empty() ? innermost->function_ : std::string(function),
          innermost ? innermost->place_ : "") {}

Origin::Origin(const Node& node) : Origin(node.origin, "") {}

Origin Origin::at(std::string place) { return {"", std::move(place)}; }

Origin::~Origin() { innermost = outer_; }

std::string Origin::of(const Node& node) {
  if (!innermost) return {};
  const std::string& function = innermost->function_;
  if (innermost->place_.empty()) return function;
  return strf("{}{}{}", function.empty() ? node.op_name() : function, kAt, innermost->place_);
}

bool has_place(const Node& node) { return node.origin.find(kAt) != std::string::npos; }

std::string as_written(const Node& node) {
  if (has_place(node)) return node.origin;
  const std::string plain = to_string(node);
  return node.origin.empty() ? plain : node.origin + plain.substr(node.op_name().size());
}

std::string as_written(Value value) {
  return value.node() && value.name().empty() ? as_written(*value.node()) : to_string(value);
}

}  // namespace lmc
