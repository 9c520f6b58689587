#include "tools/compiling/model/folder_lock.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>

#include "support/error.h"
#include "tools/common/console.h"

namespace lmc {
namespace {

bool still_has_name(int file, const std::filesystem::path& path) {
  struct stat opened {};
  struct stat named {};
  return fstat(file, &opened) == 0 && stat(path.c_str(), &named) == 0 &&
         opened.st_ino == named.st_ino;
}

}  // namespace

// A network file system locks only files that are open for writing, so not the folder itself.
FolderLock::FolderLock(const std::filesystem::path& folder) : path_(folder / kFile) {
  while (true) {
    file_ = open(path_.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0666);
    if (file_ < 0) throw Error("cannot write in {}: {}", folder, std::strerror(errno));
    if (flock(file_, LOCK_EX | LOCK_NB) != 0) {
      if (errno == EWOULDBLOCK) break;
      print_note(
          strf("warning: cannot lock {} against other runs: {}", folder, std::strerror(errno)));
      return;
    }
    if (still_has_name(file_, path_)) return;
    close(file_);  // Its last holder removed it in between.
  }
  close(file_);
  throw Error("another run is using {}: wait for it or stop it, or choose another folder", folder);
}

FolderLock::~FolderLock() {
  unlink(path_.c_str());
  close(file_);
}

}  // namespace lmc
