#include "tools/compiling/plan/unbound_axes.h"

#include <algorithm>
#include <set>

#include "support/format.h"
#include "tools/common/console.h"
#include "tools/compiling/model/imported_model.h"

namespace lmc {

void note_unbound_axes(const Module& module, const PlanRequest& request, std::string_view result) {
  if (!module.properties.contains(kImportedProperty)) return;
  for (const auto& [name, extent] : module.dimensions) {
    if (request.flags.dimensions.contains(name) || request.bounds.contains(name)) continue;
    std::set<std::string> places;
    for (const Function& function : module.functions) {
      for (const Value input : function.body.arguments()) {
        const auto axis = std::ranges::find(input.shape(), Dim::symbol(name));
        if (axis == input.shape().end()) continue;
        places.insert(strf("axis {} of '{}'", axis - input.shape().begin(), input.name()));
      }
    }
    if (places.empty()) continue;
    print_note(
        strf("the dynamic axis '{}' ({}) is not bound, so {} fixes it at {}: choose with "
             "--dim {}=N",
             name, join(places, ", "), result, extent, name));
  }
}

}  // namespace lmc
