#include "compiler/backends/c/interface.h"

#include <algorithm>

#include "compiler/backends/c/dialect.h"
#include "compiler/backends/c/names.h"
#include "compiler/backends/source_writer.h"

namespace lmc::c {
namespace {

using Array = Interface::Array;

// C has no empty arrays.
std::string declaration(const Array& array) {
  return strf("{} {}[{}]", stored_type(array.tensor->type.dtype), array.name,
              std::max<int64_t>(array.elements(), 1));
}

std::string description(const Array& array) {
  return strf("{}, {}", string_literal(array.tensor->name), array.tensor->type);
}

}  // namespace

Interface::Interface(const Program& program, std::string prefix) : prefix(std::move(prefix)) {
  Identifiers shared;
  for (const Tensor& tensor : program.tensors) {
    if (tensor.role == Tensor::Role::kState)
      states.push_back({shared.make("state", tensor.name), &tensor});
  }
  for (const Entry& entry : program.entries) {
    if (entry.name == kRefreshFunction) continue;
    Identifiers own;
    const auto arrays = [&](std::string_view kind, const std::vector<uint32_t>& tensors) {
      std::vector<Array> named;
      for (const uint32_t i : tensors)
        named.push_back({own.make(kind, program.tensors[i].name), &program.tensors[i]});
      return named;
    };
    runs.push_back({shared.make(this->prefix + "_run", entry.name), &entry,
                    arrays("in", entry.inputs), arrays("out", entry.outputs)});
  }
}

std::string Interface::signature(const Run& run) const {
  std::vector<std::string> parameters{prefix + "_state* state"};
  for (const Array& input : run.inputs) parameters.push_back("const " + declaration(input));
  for (const Array& output : run.outputs) parameters.push_back(declaration(output));
  return strf("int {}({})", run.name, join(parameters, ",\n    "));
}

std::string Interface::header(const std::vector<std::string>& workspace) const {
  SourceWriter out;
  out.line("/* Written by `lmc compile --emit c`. Tensors are dense and row-major. */");
  out.line("#ifndef {0}_H_INCLUDED\n#define {0}_H_INCLUDED\n\n#include <stdint.h>\n", prefix);
  out.line("#ifdef __cplusplus\nextern \"C\" {{\n#endif\n");

  out.line("/* One stream. It holds no pointer, so a copy of it goes on from the same point. */");
  out.open("typedef struct {}_state", prefix);
  for (const Array& state : states)
    out.line("{}; /* {} */", declaration(state), description(state));
  out.open("struct");
  for (const std::string& member : workspace) out.line("{};", member);
  out.close(" workspace;");
  out.close(strf(" {}_state;\n", prefix));

  out.line("/* Call this once, before any other function. */");
  out.line("void {0}_init({0}_state* state);\n", prefix);
  out.line("/* Starts a new stream. */");
  out.line("void {0}_reset({0}_state* state);\n", prefix);
  for (const Run& run : runs) {
    out.line("/* Runs {}, and returns 0 unless an index is out of range.",
             string_literal(run.entry->name));
    out.line("   An output may share memory with an input.");
    for (const auto* arrays : {&run.inputs, &run.outputs}) {
      for (const Array& array : *arrays) out.line("     {}: {}", array.name, description(array));
    }
    out.line("*/\n{};\n", signature(run));
  }
  out.line("/* What the result of a run means. */");
  out.line("const char* {}_message(int result);\n", prefix);

  out.line("#ifdef __cplusplus\n}}\n#endif\n\n#endif");
  return out.text();
}

}  // namespace lmc::c
