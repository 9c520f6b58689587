#include "support/shared_library.h"

#include <dlfcn.h>
#include <link.h>

#include <algorithm>
#include <cstdlib>
#include <filesystem>
#include <set>

#include "support/error.h"

namespace lmc {
namespace {

const char* environment(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr && *value != '\0' ? value : nullptr;
}

/// In order. An empty one leaves the search to the system's loader.
std::vector<std::filesystem::path> folders_for(const SharedLibrary::Request& request) {
  std::vector<std::filesystem::path> folders{""};
  if (!request.in_toolkit) return folders;
  if (const char* only = environment("LMC_CUDA_PATH")) {
    // The folder of the libraries, or a toolkit's root.
    const std::filesystem::path root = only;
    folders = {root};
    for (const char* folder : {"lib64", "lib"}) {
      if (std::error_code absent; is_directory(root / folder, absent)) {
        folders.push_back(root / folder);
      }
    }
    return folders;
  }
  for (const char* root : {environment("CUDA_HOME"), "/usr/local/cuda"}) {
    if (root == nullptr) continue;
    const std::filesystem::path folder = std::filesystem::path(root) / "lib64";
    if (folder != folders.back()) folders.push_back(folder);
  }
  return folders;
}

bool is_loaded(const std::string& soname) {
  void* handle = dlopen(soname.c_str(), RTLD_LAZY | RTLD_NOLOAD);
  if (handle != nullptr) dlclose(handle);
  return handle != nullptr;
}

/// What to hand to the loader, in order. A version that the process has, such as PyTorch's, comes
/// first: a second one would take hundreds of megabytes more.
std::vector<std::filesystem::path> candidates(const SharedLibrary::Request& request) {
  std::vector<std::string> sonames = request.sonames;
  std::ranges::stable_partition(sonames, is_loaded);
  std::vector<std::filesystem::path> paths;
  for (const std::filesystem::path& folder : folders_for(request)) {
    for (const std::string& soname : sonames) paths.push_back(folder / soname);
  }
  return paths;
}

std::string loader_error() {
  const char* reason = dlerror();
  return reason != nullptr ? reason : "the loader gave no reason";
}

std::string path_of(void* handle) {
  const link_map* map = nullptr;
  return dlinfo(handle, RTLD_DI_LINKMAP, &map) == 0 ? map->l_name : "";
}

/// LD_LIBRARY_PATH and the system's own folders.
std::vector<std::filesystem::path> loader_folders() {
  void* program = dlopen(nullptr, RTLD_LAZY);
  Dl_serinfo sizes{};
  if (dlinfo(program, RTLD_DI_SERINFOSIZE, &sizes) != 0) return {};
  std::vector<Dl_serinfo> room(sizes.dls_size / sizeof sizes + 1, sizes);
  if (dlinfo(program, RTLD_DI_SERINFO, room.data()) != 0) return {};
  std::vector<std::filesystem::path> folders;
  const Dl_serpath* entries = room.front().dls_serpath;
  for (unsigned i = 0; i < sizes.dls_cnt; ++i) folders.emplace_back(entries[i].dls_name);
  return folders;
}

/// Such as libcublasLt.so.11, wherever the wanted file was looked for.
std::set<std::filesystem::path> other_versions(const SharedLibrary::Request& request) {
  const std::filesystem::path stem = std::filesystem::path(request.sonames.front()).stem();
  std::set<std::filesystem::path> found;
  for (const std::filesystem::path& place : folders_for(request)) {
    for (const std::filesystem::path& folder :
         place.empty() ? loader_folders() : std::vector{place}) {
      std::error_code absent;
      for (const auto& file : std::filesystem::directory_iterator(folder, absent)) {
        const std::filesystem::path name = file.path().filename();
        if (name.stem() != stem || std::ranges::count(request.sonames, name.string()) > 0) continue;
        found.insert(canonical(folder, absent) / name);
      }
    }
  }
  return found;
}

/// Why a library that has loaded will not do, or nothing.
std::optional<std::string> check_version(void* handle, const SharedLibrary::Versions& wanted,
                                         std::optional<LibraryVersion>& found) {
  void* function = dlsym(handle, wanted.symbol);
  found = function != nullptr ? wanted.ask(function) : std::nullopt;
  if (!found) return "it does not tell its version, so it may be a stub or another library";
  if (*found >= wanted.oldest && found->major <= wanted.newest_major.value_or(found->major)) {
    return std::nullopt;
  }
  return strf(
      wanted.newest_major ? "it is version {}, not {}" : "it supports versions up to {}, not {}",
      *found, wanted);
}

}  // namespace

std::string to_string(const LibraryVersion& version) {
  return strf("{}.{}", version.major, version.minor);
}

std::string to_string(const SharedLibrary::Versions& versions) {
  const LibraryVersion& oldest = versions.oldest;
  std::string first = oldest.minor == 0 ? std::to_string(oldest.major) : to_string(oldest);
  if (!versions.newest_major) return first + " or later";
  if (*versions.newest_major > oldest.major) return strf("{} to {}", first, *versions.newest_major);
  return oldest.minor == 0 ? first : strf("{} to {}.x", first, oldest.major);
}

SharedLibrary::Search SharedLibrary::search(const Request& request) {
  Search search;
  for (const std::filesystem::path& candidate : candidates(request)) {
    void* handle = dlopen(candidate.c_str(), RTLD_NOW | RTLD_LOCAL);
    if (handle == nullptr) {
      search.tried.push_back(loader_error());
    } else if (const std::optional<std::string> flaw =
                   request.versions ? check_version(handle, *request.versions, search.version)
                                    : std::nullopt) {
      search.tried.push_back(strf("{}: {}", path_of(handle), *flaw));
      dlclose(handle);
    } else {
      search.handle = handle;
      search.path = path_of(handle);
      return search;
    }
  }
  for (const std::filesystem::path& file : other_versions(request)) {
    search.tried.push_back(strf("{} is there, but is another version", file));
  }
  if (request.in_toolkit && environment("LMC_CUDA_PATH")) {
    search.tried.emplace_back("nowhere else, as LMC_CUDA_PATH is set");
  }
  return search;
}

SharedLibrary::SharedLibrary(Request request) : request_(std::move(request)) {
  const Search found = search(request_);
  if (found.handle == nullptr) fail(found.tried);
  handle_ = found.handle;
}

void* SharedLibrary::symbol(const char* name) const {
  void* address = dlsym(handle_, name);
  if (address == nullptr) fail({loader_error()});
  return address;
}

void SharedLibrary::fail(const std::vector<std::string>& tried) const {
  constexpr std::string_view kNextLine = "\n             ";
  throw Error("{} could not be loaded\n  needed by: {}\n  tried:     {}\n  to fix:    {}",
              request_.title, request_.needed_by, join(tried, kNextLine),
              replace_all(cure_of(request_), "\n", kNextLine));
}

std::string cure_of(const SharedLibrary::Request& request) {
  const std::string cure = request.cure.empty()
                               ? strf(
                                     "install {} and add its directory to LD_LIBRARY_PATH,\n"
                                     "or compile the model with `--target cpu`",
                                     request.title)
                               : request.cure;
  if (!request.in_toolkit || !environment("LMC_CUDA_PATH")) return cure;
  return strf("put {} in LMC_CUDA_PATH; or unset that, and\n{}", request.sonames.front(), cure);
}

}  // namespace lmc
