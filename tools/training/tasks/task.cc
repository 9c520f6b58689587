#include "tools/training/tasks/task.h"

#include "support/format.h"

namespace lmc {

std::string to_text(const Figures& figures) {
  std::vector<std::string> parts;
  std::string aside;
  for (const auto& [name, value] : figures) {
    if (is_baseline(name)) {
      aside = strf(" (baseline {:.5g})", value);
    } else if (name != "loss" || figures.size() == 1) {
      parts.push_back(strf("{} {:.5g}", name, value));
    }
  }
  return join(parts, ", ") + aside;
}

void add_figures(JsonObject& object, const std::string& prefix, const Figures& figures) {
  for (const auto& [name, value] : figures) object.add(prefix + name, value);
}

}  // namespace lmc
