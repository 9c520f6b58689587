#include <filesystem>
#include <utility>

#include "support/error.h"
#include "support/files.h"
#include "support/format.h"
#include "tools/common/console.h"
#include "tools/compiling/plan/make_c.h"
#include "tools/lmc/commands.h"

namespace lmc {
namespace {

void write_plan(Model model, const PlanRequest& request) {
  const auto [compilation, options] = make_plan(std::move(model), request);
  deliver(compilation, request);
  print_note(strf("wrote {} ({}) for {} in {}", request.output,
                  byte_count(std::ssize(compilation.plan)), options.target, options.precision));
}

void write_c(Model model, const PlanRequest& request) {
  const c::Files files = make_c(std::move(model), request);
  const std::filesystem::path header = header_of(request.output);
  if (std::filesystem::is_directory(header)) throw Error("the header {} is a folder", header);
  write_file(request.output, files.source);
  write_file(header, files.header);
  print_note(
      strf("wrote {} ({}) and {}", request.output, byte_count(std::ssize(files.source)), header));
}

}  // namespace

void CompileCommand::run() const {
  Model model = Model::open(flags);
  PlanRequest request = *this;
  if (output.empty()) request.output = std::filesystem::path(model.path).replace_extension(emit);
  (emit == "c" ? write_c : write_plan)(std::move(model), request);
}

}  // namespace lmc
