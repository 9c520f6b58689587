#include "compiler/backends/toolchain.h"

#include <cerrno>
#include <cstdlib>
#include <cstring>

#include "compiler/backends/device_functions.h"
#include "compiler/backends/device_source.h"
#include "support/error.h"
#include "support/files.h"
#include "support/process.h"

namespace lmc {
namespace {

class TemporaryFolder {
 public:
  TemporaryFolder() {
    const char* parent = std::getenv("TMPDIR");
    std::string name = strf("{}/lmc-XXXXXX", parent && *parent ? parent : "/tmp");
    if (!mkdtemp(name.data())) {
      throw Error(
          "cannot make the folder {}: {}\n  to fix: set TMPDIR to a folder that can be written",
          name, std::strerror(errno));
    }
    path = name;
  }
  TemporaryFolder(const TemporaryFolder&) = delete;
  TemporaryFolder& operator=(const TemporaryFolder&) = delete;
  ~TemporaryFolder() {
    std::error_code ignored;
    std::filesystem::remove_all(path, ignored);
  }

  std::filesystem::path path;
};

class CpuToolchain : public Toolchain {
 public:
  explicit CpuToolchain(const Target& target) {
    const char* named = std::getenv("LMC_CXX");
    // Neither -fno flag changes a result. They let loops that compare or take roots vectorise.
    // A value must round alike in every loop that computes it, or it may not equal its own maximum.
    command_ = {named && *named ? named : "c++",
                "-std=c++17",
                "-O2",
                "-march=" + target.architecture_for(Precision::kF32),
                "-fopenmp-simd",
                "-fpeel-loops",
                "-fno-trapping-math",
                "-fno-math-errno",
                "-ffp-contract=off",
                "-fno-exceptions",
                "-fPIC",
                "-shared",
                "-s",
                "-Wl,--as-needed"};
    try {
      const ProcessResult result = run_process({command_[0], "--version"});
      if (!result.succeeded) throw Error("{} --version: {}", command_[0], result.output);
      version_ = result.output;
    } catch (const Error& error) {
      throw Error(
          "no C++ compiler could be run\n"
          "  needed by: compiling kernels for the CPU\n"
          "  tried:     {}\n"
          "  to fix:    install g++, or name a compiler in LMC_CXX; a compiled plan runs without "
          "one",
          error.what());
    }
    // g++ would move loads and arithmetic into the branches of a `?:`, and then fail to vectorise.
    if (version_.find("Free Software Foundation") != std::string::npos) {
      command_.insert(command_.end(), {"-fno-tree-sink", "-fno-thread-jumps", "-fno-tree-pre"});
      // g++ 12 can misalign an array in the red zone, and an aligned store to it then crashes.
      command_.emplace_back("-mno-red-zone");
    }
  }

  std::string identity() const override { return version_ + join(command_, " "); }

  std::string prelude() const override {
    return device_source("backends/cpu/device/prelude.inl") + cpu_functions() +
           device_source("backends/device/common.inl");
  }

  Binary compile(const std::string& source) const override {
    const TemporaryFolder folder;
    try {
      write_file(folder.path / "kernels.cc", source);
    } catch (const Error& error) {
      throw Error("{}\n  to fix: set TMPDIR to a folder with room", error.what());
    }
    std::vector<std::string> command = command_;
    command.insert(command.end(), {folder.path / "kernels.cc", "-o", folder.path / "kernels.so"});
    ProcessResult result = run_process(command);
    if (!result.succeeded) {
      throw Error(
          "{} failed on generated kernels:\n{}  to fix: see that it has memory and room in TMPDIR, "
          "or name another compiler in LMC_CXX",
          command[0], result.output);
    }
    return {read_file(folder.path / "kernels.so"), std::move(result.output)};
  }

 private:
  std::vector<std::string> command_;
  std::string version_;
};

}  // namespace

std::unique_ptr<Toolchain> cpu_toolchain(const CompileOptions& options) {
  return std::make_unique<CpuToolchain>(options.target);
}

}  // namespace lmc
