#include "support/nvidia_libraries.h"

#include <algorithm>

#include "support/error.h"

namespace lmc {
namespace {

// NVIDIA's headers may be absent, so the signatures stand here. Each returns 0 for success.

std::optional<LibraryVersion> ask_for_both(void* function) {
  LibraryVersion version;
  const auto ask = reinterpret_cast<int (*)(int* major, int* minor)>(function);
  if (ask(&version.major, &version.minor) != 0) return std::nullopt;
  return version;
}

std::optional<LibraryVersion> ask_for_properties(void* function) {
  LibraryVersion version;
  const auto ask = reinterpret_cast<int (*)(int property, int* value)>(function);
  if (ask(0, &version.major) != 0 || ask(1, &version.minor) != 0) return std::nullopt;
  return version;
}

/// The minor version has two decimal digits, the lower of which counts `kMinorUnit`.
template <int kMinorUnit>
std::optional<LibraryVersion> ask_for_number(void* function) {
  int number = 0;
  if (reinterpret_cast<int (*)(int*)>(function)(&number) != 0) return std::nullopt;
  return LibraryVersion{number / kMinorUnit / 100, number / kMinorUnit % 100};
}

constexpr LibraryVersion kOldestCuda{12, 8};
constexpr int kNewestCuda = 13;

SharedLibrary::Request driver() {
  return {.title = "the NVIDIA driver",
          .sonames = {"libcuda.so.1"},
          .cure =
              "install version 570 or later of the NVIDIA driver, which runs CUDA 12.8,\n"
              "or compile the model with `--target cpu`",
          .in_toolkit = false,
          .versions = {{"cuDriverGetVersion", ask_for_number<10>, kOldestCuda}}};
}

/// A library whose version is the toolkit's. It cannot be of a later major one than the driver.
SharedLibrary::Request of_toolkit(std::string_view name, std::string_view stem,
                                  SharedLibrary::Versions versions) {
  const SharedLibrary::Search found = SharedLibrary::search(driver());
  const int newest = found.handle != nullptr && found.version
                         ? std::min(found.version->major, kNewestCuda)
                         : kNewestCuda;
  versions.oldest = kOldestCuda;
  versions.newest_major = newest;
  SharedLibrary::Request request{.title = strf("{} {}", name, versions), .versions = versions};
  for (int major = newest; major >= kOldestCuda.major; --major) {
    request.sonames.push_back(strf("{}.so.{}", stem, major));
  }
  return request;
}

SharedLibrary::Request describe(NvidiaLibrary library) {
  switch (library) {
    case NvidiaLibrary::kDriver:
      return driver();
    case NvidiaLibrary::kNvrtc:
      return of_toolkit("NVRTC", "libnvrtc", {"nvrtcVersion", ask_for_both});
    case NvidiaLibrary::kCublas:
      return of_toolkit("cuBLAS", "libcublasLt", {"cublasLtGetProperty", ask_for_properties});
    case NvidiaLibrary::kCurand:
      return {.title = "cuRAND 10",
              .sonames = {"libcurand.so.10"},
              .versions = {{"curandGetProperty", ask_for_properties, {10}, 10}}};
    case NvidiaLibrary::kCudnn:
      return {.title = "cuDNN 9",
              .sonames = {"libcudnn.so.9"},
              .cure =
                  "install cuDNN 9 and add its directory to LD_LIBRARY_PATH,\n"
                  "or compile the model with `--scan auto`",
              .versions = {{"cudnnGetProperty", ask_for_properties, {9}, 9}}};
    case NvidiaLibrary::kNccl:
      return {.title = "NCCL 2",
              .sonames = {"libnccl.so.2"},
              .cure =
                  "install NCCL 2 and add its directory to LD_LIBRARY_PATH,\n"
                  "or train on one GPU",
              .versions = {{"ncclGetVersion", ask_for_number<100>, {2}, 2}}};
  }
  throw InternalError("unknown library");
}

}  // namespace

SharedLibrary::Request request_for(NvidiaLibrary library, std::string_view needed_by) {
  SharedLibrary::Request request = describe(library);
  request.needed_by = needed_by;
  return request;
}

}  // namespace lmc
