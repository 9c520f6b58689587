#include <filesystem>
#include <utility>

#include "support/format.h"
#include "tools/common/console.h"
#include "tools/lmc/commands.h"

namespace lmc {

void CompileCommand::run() const {
  Model model = Model::open(flags);
  PlanRequest request = *this;
  if (output.empty()) request.output = std::filesystem::path(model.path).replace_extension(".plan");
  const auto [compilation, options] = make_plan(std::move(model), request);
  deliver(compilation, request);
  print_note(strf("wrote {} ({}) for {} in {}", request.output,
                  byte_count(std::ssize(compilation.plan)), options.target, options.precision));
}

}  // namespace lmc
