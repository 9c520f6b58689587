#include "runtime/core/plan.h"

#include <algorithm>

#include "support/error.h"

namespace lmc::runtime {
namespace {

template <class Item>
const Item* find_named(const std::vector<Item>& items, std::string_view name) {
  const auto found = std::ranges::find(items, name, &Item::name);
  return found == items.end() ? nullptr : &*found;
}

template <class Item>
const Item& named(const std::vector<Item>& items, std::string_view name, std::string_view kind,
                  std::string_view origin) {
  if (const Item* item = find_named(items, name)) return *item;
  std::vector<std::string_view> names;
  for (const Item& item : items) names.push_back(item.name);
  throw Error("{} has no {} '{}': it has {}", origin, kind, name,
              names.empty() ? "none" : join(names, ", "));
}

}  // namespace

const Tensor* Plan::find_tensor(std::string_view tensor_name) const {
  return find_named(tensors, tensor_name);
}

const Tensor& Plan::tensor(std::string_view tensor_name) const {
  return named(tensors, tensor_name, "tensor", name);
}

const Entry& Plan::entry(std::string_view entry_name) const {
  return named(entries, entry_name, "entry point", name);
}

std::vector<const Entry*> Plan::all_entries() const {
  std::vector<const Entry*> all;
  for (const Entry& entry : entries) all.push_back(&entry);
  all.push_back(&refresh);
  return all;
}

std::string fault_message(const Plan& plan, Fault fault) {
  if (fault.number < 1 || fault.number > std::ssize(plan.faults)) {
    throw InternalError("a kernel reported fault {} of {}", fault.number, plan.faults.size());
  }
  // The text holds the user's names, so it is no format string.
  std::string message = plan.faults[fault.number - 1];
  if (const size_t place = message.find("{}"); place != std::string::npos) {
    message.replace(place, 2, std::to_string(fault.value));
  }
  return message;
}

std::string describe(const Command& command, const Entry& entry) {
  return strf("{} in @{}", command.label, entry.name);
}

void for_each_command(std::span<const Command> commands,
                      const std::function<void(const Command&)>& visit) {
  for (const Command& command : commands) {
    visit(command);
    if (const auto* loop = std::get_if<Loop>(&command.action)) for_each_command(loop->body, visit);
  }
}

}  // namespace lmc::runtime
