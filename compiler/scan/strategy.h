#pragma once

#include <span>
#include <string>
#include <vector>

#include "compiler/analysis/scan_form.h"
#include "compiler/kernel/fuse.h"
#include "compiler/passes/pass.h"
#include "support/error.h"

namespace lmc {

/// Says why a strategy cannot run a scan, in the user's names.
struct Unfit : Error {
  using Error::Error;
};

/// For a strategy that `--scan` asks for.
Error cannot_run(ScanStrategy asked, const Node& scan, const Function& function,
                 std::string_view reason);

/// One way in which a strategy could run a scan.
struct Candidate {
  double microseconds = 0;  ///< an estimate, for the whole scan
  std::string description;  ///< for --explain; may be empty
  Axes tiling;              ///< comes back to `lower` in the scan's choice
};

/// A way to run scans. It lives in a folder of its own, and has a line in strategies.cc.
struct Strategy {
  std::string_view name;    ///< as `--scan` takes it
  std::string_view manner;  ///< ends "it should take 20 us ..."

  /// They run whichever strategy is asked for, so each picks out the scans that are its own.
  HookedPasses passes;

  /// At least one candidate, the best first; or it throws Unfit. It is asked again after padding,
  /// and the scan then has its earlier choice. Null if its passes replace the scans that it takes.
  std::vector<Candidate> (*propose)(const ScanForm& form, const CompileOptions& options) = nullptr;

  /// See LowerScan. Null for `stepwise`, whose loops are the work of fusion itself.
  Command (*lower)(Scan scan, const Storage& storage) = nullptr;
};

std::span<const Strategy* const> all_strategies();

/// "auto", and then each strategy.
std::vector<std::string_view> scan_strategy_names();
/// These two throw Error with the choices.
ScanStrategy parse_scan_strategy(std::string_view name);
const Strategy& find_strategy(std::string_view name);

/// By the strategy that was chosen for it.
Command lower_scan(Scan scan, const Storage& storage);

}  // namespace lmc
