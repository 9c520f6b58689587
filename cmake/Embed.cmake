# Writes OUTPUT, a C++ file that holds the text of each of FILES under its path from ROOT.
set(entries "")
foreach(path ${FILES})
  file(READ ${path} text)
  file(RELATIVE_PATH name ${ROOT} ${path})
  string(APPEND entries "      {\"${name}\", R\"embedded(${text})embedded\"},\n")
endforeach()
file(WRITE ${OUTPUT} "#include \"compiler/backends/device_source.h\"

#include <map>

std::string lmc::device_source(std::string_view path) {
  static const std::map<std::string_view, std::string_view> files{
${entries}  };
  return std::string(files.at(path));
}
")
