#include "tools/lmc/doctor/installation.h"

#include <unistd.h>

#include <utility>

#include "compiler/backends/toolchain.h"
#include "runtime/ranks/open_mpi.h"
#include "support/cache_folder.h"
#include "support/error.h"
#include "support/files.h"

namespace lmc {
namespace {

namespace fs = std::filesystem;
using enum Diagnosis::Status;

std::string describe_contents(const fs::path& folder) {
  int64_t files = 0;
  int64_t bytes = 0;
  for (const fs::directory_entry& file : fs::directory_iterator(folder)) {
    std::error_code removed_since;
    const auto size = static_cast<int64_t>(file.file_size(removed_since));
    if (removed_since) continue;
    ++files;
    bytes += size;
  }
  return strf("{} in {}, with {} free", byte_count(bytes), counted(files, "file"),
              byte_count(static_cast<int64_t>(space(folder).available)));
}

}  // namespace

Diagnosis examine_compiler() try {
  const auto toolchain = cpu_toolchain({.target = Target::host_cpu()});
  toolchain->compile("#include <cstdint>\nstd::int64_t answer = 42;\n");
  const std::string identity = toolchain->identity();
  const std::string version = identity.substr(0, identity.find('\n'));
  return {.name = "C++ compiler", .summary = version, .wanted = "C++17", .found = version};
} catch (const Error& error) {
  return Diagnosis::of_error("C++ compiler", kWarning, error);
}

Diagnosis examine_cache() {
  const std::optional<fs::path> folder = cache_folder();
  Diagnosis diagnosis{.name = "cache", .path = folder.value_or("")};
  try {
    if (!folder) throw Error("neither LMC_CACHE_DIR nor HOME is set");
    create_cache(*folder);
    const fs::path probe = *folder / strf("doctor-{}", getpid());
    replace_file(probe, "room\n", kEntryPermissions);
    fs::remove(probe);
    diagnosis.summary = strf("{}: {}", *folder, describe_contents(*folder));
  } catch (const std::runtime_error& error) {
    diagnosis.status = kWarning;
    diagnosis.summary = strf("{}, so every run compiles afresh", error.what());
    diagnosis.cure = "set LMC_CACHE_DIR to a folder that can be written";
  }
  return diagnosis;
}

Diagnosis examine_library(NvidiaLibrary library, std::string name, std::string_view use) {
  const SharedLibrary::Request request = request_for(library, use);
  const SharedLibrary::Search search = SharedLibrary::search(request);
  const SharedLibrary::Versions& versions = request.versions.value();
  const std::string_view kind = library == NvidiaLibrary::kDriver ? "CUDA " : "";
  Diagnosis diagnosis{.name = std::move(name),
                      .wanted = strf("{}{}", kind, versions),
                      .found = search.version ? strf("{}{}", kind, *search.version) : "",
                      .path = search.path,
                      .tried = search.tried};
  if (search.handle != nullptr) {
    diagnosis.summary =
        strf("{} (wanted: {}) at {}", diagnosis.found, diagnosis.wanted, search.path);
    return diagnosis;
  }
  diagnosis.status = kWarning;
  diagnosis.summary = strf("{} (wanted: {}); it is needed for {}",
                           search.version ? diagnosis.found : "not found", diagnosis.wanted, use);
  diagnosis.cure = cure_of(request);
  return diagnosis;
}

Diagnosis examine_open_mpi() {
  const SharedLibrary::Request request = runtime::OpenMpi::request();
  const SharedLibrary::Search search = SharedLibrary::search(request);
  Diagnosis diagnosis{
      .name = request.title, .wanted = "3 or later", .path = search.path, .tried = search.tried};
  if (search.handle != nullptr) {
    diagnosis.found = request.sonames.front();
    diagnosis.summary = strf("{} at {}", diagnosis.found, search.path);
    return diagnosis;
  }
  diagnosis.status = kWarning;
  diagnosis.summary =
      strf("not found (wanted: {}); it is needed for several ranks alone", diagnosis.wanted);
  diagnosis.cure = cure_of(request);
  return diagnosis;
}

}  // namespace lmc
