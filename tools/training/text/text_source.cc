#include "tools/training/text/text_source.h"

#include "tools/compiling/model/unused_options.h"

namespace lmc {

std::string file_of_text(const Model& model, const RunFlags& flags, const std::string& text) {
  if (learns_vocabulary(model, flags)) {
    refuse_unused_data(model, flags);
    return text;
  }
  refuse_second_source(flags);
  if (flags.data.empty() && flags.test.empty()) return text;
  return data_file(flags, Split::kTest);
}

std::string file_of_lines(const Model& model, const RunFlags& flags, const std::string& text) {
  if (!learns_vocabulary(model, flags)) {
    refuse_unused(flags, {"--split"}, "this command answers every line of its file");
    if (!flags.given.contains("--prompt")) {
      refuse_unused(flags, {"--blank-lines"}, "this command answers every line, blank or not");
    }
  }
  return file_of_text(model, flags, text);
}

}  // namespace lmc
