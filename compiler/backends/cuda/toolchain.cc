#include "compiler/backends/toolchain.h"

#include <vector>

#include "compiler/backends/device_functions.h"
#include "compiler/backends/device_source.h"
#include "support/error.h"
#include "support/nvidia_libraries.h"

namespace lmc {
namespace {

/// The few functions of nvrtc.h that are needed, so that lmc builds without a CUDA toolkit.
/// Each returns 0 for success.
struct Nvrtc {
  using Program = struct Opaque*;

  int (*version)(int* major, int* minor);
  int (*create)(Program*, const char* source, const char* name, int headers, const char* const*,
                const char* const*);
  int (*destroy)(Program*);
  int (*compile)(Program, int count, const char* const* options);
  int (*log_size)(Program, size_t*);
  int (*log)(Program, char*);
  int (*code_size)(Program, size_t*);
  int (*code)(Program, char*);

  explicit Nvrtc(const Target& target) {
    const SharedLibrary library(
        request_for(NvidiaLibrary::kNvrtc, strf("compiling kernels for {}", target)));
    library.bind(version, "nvrtcVersion");
    library.bind(create, "nvrtcCreateProgram");
    library.bind(destroy, "nvrtcDestroyProgram");
    library.bind(compile, "nvrtcCompileProgram");
    library.bind(log_size, "nvrtcGetProgramLogSize");
    library.bind(log, "nvrtcGetProgramLog");
    library.bind(code_size, target.is_ptx() ? "nvrtcGetPTXSize" : "nvrtcGetCUBINSize");
    library.bind(code, target.is_ptx() ? "nvrtcGetPTX" : "nvrtcGetCUBIN");
  }

  LibraryVersion find_version() const {
    LibraryVersion found;
    version(&found.major, &found.minor);
    return found;
  }
};

class CudaToolchain : public Toolchain {
 public:
  explicit CudaToolchain(const CompileOptions& options)
      : nvrtc_(options.target),
        version_(nvrtc_.find_version()),
        architecture_(options.target.architecture),
        flags_{"--std=c++20",
               "--gpu-architecture=" + options.target.architecture +
                   (options.target.has_warpgroup_products() ? "a" : ""),
               "--ptxas-options=-v", "--device-as-default-execution-space",
               "--diag-suppress=177,550"},
        has_fast_math_(options.precision == Precision::kBF16) {
    // A value that two kernels compute must come out the same in both: a maximum's gradient
    // compares it with itself.
    flags_.emplace_back("--fmad=false");
    if (has_fast_math_) flags_.emplace_back("--prec-div=false");
    // NVRTC's own cache would hold the user's source outside lmc's, and skip the assembler's
    // report.
    if (version_ >= kFirstWithCache) flags_.emplace_back("--no-cache");
  }

  std::string identity() const override { return strf("NVRTC {} {}", version_, join(flags_, " ")); }

  std::string prelude() const override {
    return device_source("backends/cuda/device/prelude.cuh") + cuda_functions(has_fast_math_) +
           device_source("backends/device/common.inl");
  }

  Binary compile(const std::string& source) const override {
    Nvrtc::Program program = nullptr;
    if (nvrtc_.create(&program, source.c_str(), "kernels.cu", 0, nullptr, nullptr) != 0)
      throw std::bad_alloc();
    const auto read = [program](auto size_of, auto copy) {
      size_t size = 0;
      size_of(program, &size);
      std::string bytes(size, '\0');
      if (size > 0) copy(program, bytes.data());
      return bytes;
    };
    std::vector<const char*> flags;
    for (const std::string& flag : flags_) flags.push_back(flag.c_str());
    const int status = nvrtc_.compile(program, static_cast<int>(flags.size()), flags.data());
    Binary binary{read(nvrtc_.code_size, nvrtc_.code), read(nvrtc_.log_size, nvrtc_.log)};
    std::erase(binary.log, '\0');
    nvrtc_.destroy(&program);
    constexpr int kInvalidOption = 5;
    if (status == kInvalidOption) {
      throw Error("NVRTC {} cannot compile for {}\n  to fix: install a later NVRTC", version_,
                  architecture_);
    }
    constexpr int kBuiltinsAreMissing = 7;
    if (status == kBuiltinsAreMissing) {
      throw Error(
          "NVRTC is not installed whole: {}\n  to fix: add the directory of libnvrtc-builtins to "
          "LD_LIBRARY_PATH",
          binary.log);
    }
    if (status != 0) throw InternalError("NVRTC refused a generated kernel:\n{}", binary.log);
    return binary;
  }

 private:
  static constexpr LibraryVersion kFirstWithCache{12, 9};

  Nvrtc nvrtc_;
  LibraryVersion version_;
  std::string architecture_;
  std::vector<std::string> flags_;
  bool has_fast_math_;
};

}  // namespace

std::unique_ptr<Toolchain> cuda_toolchain(const CompileOptions& options) {
  return std::make_unique<CudaToolchain>(options);
}

}  // namespace lmc
