#include <algorithm>
#include <utility>

#include "runtime/cpu/host.h"
#include "support/error.h"
#include "tools/common/console.h"
#include "tools/common/handles.h"
#include "tools/common/present_gpu.h"
#include "tools/lmc/commands.h"
#include "tools/lmc/doctor/installation.h"
#include "tools/lmc/doctor/trials.h"

namespace lmc {
namespace {

using enum Diagnosis::Status;

class Examination {
 public:
  explicit Examination(bool is_silent) : is_silent_(is_silent) {}

  const std::vector<Diagnosis>& report() const { return report_; }

  /// Shows it at once: if a broken library ends the process, the last line tells which.
  void add(Diagnosis diagnosis) {
    if (!is_silent_) print_result(to_text(diagnosis));
    report_.push_back(std::move(diagnosis));
  }

  void examine_machine() {
    using enum NvidiaLibrary;
    add(examine_compiler());
    add(examine_cache());
    const Target cpu = Target::host_cpu();
    add(try_device("CPU",
                   strf("{}, {}, {}", runtime::processor_name(), cpu.architecture,
                        counted(runtime::available_threads(), "thread")),
                   cpu, /*gpu=*/0));
    add(examine_library(kDriver, "driver", "any work on a GPU"));
    const bool has_driver = report_.back().status == kOk;
    add(examine_library(kNvrtc, "NVRTC", "compiling for a GPU"));
    add(examine_library(kCublas, "cuBLAS", "products on a GPU"));
    add(examine_library(kCurand, "cuRAND", "drawing initial weights on a GPU"));
    add(examine_library(kCudnn, "cuDNN", "large convolutions and --scan cudnn"));
    add(examine_library(kNccl, "NCCL", "training on several GPUs alone"));
    add(examine_open_mpi());
    for (int ordinal = 0; has_driver && examine_gpu(ordinal);) ++ordinal;
  }

 private:
  /// Returns whether there is one of that ordinal.
  bool examine_gpu(int ordinal) {
    lmc_gpu_info gpu{};
    try {
      check(lmc_gpu_query(ordinal, &gpu));
    } catch (const Error& error) {
      if (ordinal == 0) add(Diagnosis::of_error("GPU", kWarning, error));
      return false;
    }
    const std::string name = strf("GPU {}", ordinal);
    const std::string description =
        strf("{}, sm_{}, {}, {}", std::string_view(gpu.name), gpu.architecture,
             counted(gpu.multiprocessors, "multiprocessor"), byte_count(gpu.memory_bytes));
    try {
      add(try_device(name, description, describe_gpu(ordinal, gpu), ordinal));
    } catch (const Error& too_old) {
      add({.name = name,
           .status = kFailed,
           .summary = strf("{}\n{}", description, too_old.what()),
           .cure = "use `--target cpu`, or hide this GPU with CUDA_VISIBLE_DEVICES"});
    }
    return true;
  }

  bool is_silent_;
  std::vector<Diagnosis> report_;
};

}  // namespace

void DoctorCommand::run() const {
  Examination examination(/*is_silent=*/json);
  examination.examine_machine();
  if (!flags.model.empty()) examination.add(try_model(flags));

  // A model may need nothing of what is broken.
  std::vector<std::string> failed;
  for (const Diagnosis& diagnosis : examination.report()) {
    const bool counts = flags.model.empty() || &diagnosis == &examination.report().back();
    if (counts && diagnosis.status == kFailed) failed.push_back(diagnosis.name);
  }
  if (json) print_result(to_json(examination.report(), failed.empty()));
  if (failed.empty()) return;
  if (!flags.model.empty()) throw Error("{} will not run here", flags.model);
  throw Error("the small job failed on: {}", join(failed, ", "));
}

}  // namespace lmc
