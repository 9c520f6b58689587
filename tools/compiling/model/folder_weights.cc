#include "tools/compiling/model/folder_weights.h"

#include <fcntl.h>
#include <unistd.h>

#include "runtime/text/mapped_file.h"
#include "support/error.h"
#include "tools/common/console.h"
#include "tools/compiling/model/model.h"

namespace lmc {
namespace {

namespace fs = std::filesystem;

constexpr const char* kWriterKey = "written_by";

enum class Writer { kTraining, kOther, kUnreadable };

Writer writer_of(const fs::path& weights) {
  const int file = open(weights.c_str(), O_RDONLY | O_NONBLOCK | O_CLOEXEC);
  Writer writer = Writer::kUnreadable;
  try {
    runtime::Metadata metadata;
    runtime::read_safetensors(MappedFile(file, "").bytes(), "", &metadata);
    writer = metadata.contains(kWriterKey) ? Writer::kTraining : Writer::kOther;
  } catch (const Error&) {
    // Whoever loads the file reports that.
  }
  if (file >= 0) close(file);
  return writer;
}

}  // namespace

runtime::Metadata mark_of_training() { return {{kWriterKey, "lmrun train"}}; }

fs::path weights_in(const fs::path& folder) {
  fs::path best = folder / kBestFile;
  fs::path latest = folder / kWeightsFile;
  std::error_code absent;
  if (!exists(symlink_status(best, absent))) {
    return exists(symlink_status(latest, absent)) ? latest : fs::path();
  }
  if (writer_of(best) != Writer::kTraining || writer_of(latest) != Writer::kOther) return best;
  print_note(strf("using {}, which has been replaced since the run, and not {}", latest, best));
  return latest;
}

}  // namespace lmc
