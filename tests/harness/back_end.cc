#include "tests/harness/back_end.h"

#include <lmc/runtime.h>

#include "support/error.h"
#include "tools/check/deviation.h"
#include "tools/common/handles.h"
#include "tools/common/present_gpu.h"

namespace lmc::testing {
namespace {

Target present_gpu() {
  lmc_gpu_info gpu{};
  check(lmc_gpu_query(0, &gpu));
  static const Target target = describe_gpu(0, gpu);
  return target;
}

}  // namespace

std::string BackEnd::name() const {
  const std::string base = strf("{}_{}", device == kCuda ? "cuda" : "cpu", precision);
  return scan == ScanStrategy::kAuto ? base : strf("{}_{}", base, scan);
}

std::optional<std::string> BackEnd::obstacle() const {
  try {
    if (device == kCuda) present_gpu();
  } catch (const Error& error) {
    return error.what();
  }
  return std::nullopt;
}

CompileOptions BackEnd::options() const {
  return {.target = device == kCuda ? present_gpu() : Target::host_cpu(),
          .precision = precision,
          .scan = scan,
          .takes_strided_views = false};
}

double BackEnd::tolerance() const { return tolerance_of(precision); }

std::optional<Compilation> compile_with_nvrtc(Module module, const CompileOptions& options) {
  try {
    return compile(std::move(module), options);
  } catch (const Error& error) {
    const std::string_view message = error.what();
    if (message.find("could not be loaded") == std::string_view::npos) throw;
    return std::nullopt;
  }
}

std::optional<Compilation> compile_for_sm_90(Module module, Precision precision,
                                             ScanStrategy scan) {
  return compile_with_nvrtc(std::move(module), {.target = Target::cuda(90),
                                                .precision = precision,
                                                .scan = scan,
                                                .takes_strided_views = false});
}

}  // namespace lmc::testing
