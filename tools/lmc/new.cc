#include "compiler/formats/model_file.h"
#include "models/stock.h"
#include "support/files.h"
#include "tools/common/console.h"
#include "tools/common/failures.h"
#include "tools/lmc/commands.h"

namespace lmc {

void NewCommand::run() const {
  if (name.empty() && output.empty() && settings.empty()) {
    return print_result(describe_stock_models());
  }
  if (name.empty()) throw UsageError("NAME is required: one of {}", join(stock_models(), ", "));
  if (output.empty()) throw UsageError("--output is required, as in -o model.fbs");
  write_file(output, write_model(record_stock_model(name, models::parse_settings(settings))));
  print_note(strf("wrote {}", output));
}

}  // namespace lmc
