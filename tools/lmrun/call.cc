#include <unistd.h>

#include <algorithm>
#include <deque>
#include <functional>

#include "runtime/core/dtype.h"
#include "support/error.h"
#include "support/files.h"
#include "tools/common/console.h"
#include "tools/compiling/model/unused_options.h"
#include "tools/lmrun/commands.h"
#include "tools/training/session/input_file.h"
#include "tools/training/session/padding.h"

namespace lmc {
namespace {

using runtime::StoredTensor;

void check_spares_inputs(const CallFlags& flags, const Model& model) {
  std::vector<std::filesystem::path> inputs = model.inputs;
  inputs.emplace_back(flags.inputs);
  std::error_code absent;
  for (const std::filesystem::path& input : inputs) {
    if (!equivalent(flags.outputs, input, absent)) continue;
    throw Error("the outputs would replace the input {}: give another name with --outputs", input);
  }
}

/// The tensor's data is a view into `content`.
StoredTensor read_output(Session& session, const std::string& name, std::string& content) {
  const lmc_tensor_info& info = session.tensor(name.c_str());
  content.resize(info.bytes);
  check(lmc_read(session.instance(), info.name, content.data(), content.size()));
  return {name, info.dtype, {info.shape, info.shape + info.rank}, content};
}

void save(std::vector<StoredTensor> outputs, const std::string& path) {
  // With the widest type first, each tensor is aligned for a reader that maps the file.
  std::ranges::stable_sort(outputs, std::greater(), [](const StoredTensor& tensor) {
    return runtime::size_of(tensor.dtype);
  });
  write_file(path, runtime::write_safetensors(outputs));
}

void report(const Session& session, const std::string& entry,
            const std::vector<StoredTensor>& outputs, const CallFlags& flags) {
  // Where standard output holds the tensors, one more byte would spoil them.
  const auto print = descriptor_at(flags.outputs) == STDOUT_FILENO ? print_note : print_result;
  std::vector<JsonObject> listed;
  for (const StoredTensor& tensor : outputs) {
    const std::string type = runtime::type_text(tensor.dtype, tensor.shape);
    listed.emplace_back().add("name", tensor.name).add("type", type);
    if (!flags.json) print(strf("{}: {}", tensor.name, type));
  }
  if (!flags.json) return;
  JsonObject result;
  session.placement().add_to(result.add("entry", entry).add("outputs", listed));
  print(to_string(result));
}

}  // namespace

void call(const CallFlags& flags, Caller& caller) {
  Model model = Model::open(flags);
  refuse_unused_data(model, flags, {"--lowercase", "--blank-lines"});
  model.learn_vocabulary(flags);
  check_spares_inputs(flags, model);
  const Signature signature = Signature::of(model, flags.entry);
  const InputFile inputs(flags.inputs, signature);
  const Bindings dimensions = inputs.settle(model, flags);
  if (signature.has_parameters && !model.has_weights()) {
    print_note(strf("{} has no weights, so its parameters have their initial values", flags.model));
  }

  Session session(std::move(model), flags, {signature.entry}, caller);
  inputs.write_to(session);
  session.run(signature.entry.c_str());
  check(lmc_wait(session.instance()));

  std::deque<std::string> contents;
  std::vector<StoredTensor> outputs;
  for (size_t i = 0; i < signature.outputs.size(); ++i) {
    Extents shape;
    for (const Dim& dim : signature.output_shapes[i]) shape.push_back(dim.evaluate(dimensions));
    std::string& content = contents.emplace_back();
    outputs.push_back(resized(read_output(session, signature.outputs[i], content), shape, content));
  }
  save(outputs, flags.outputs);
  report(session, signature.entry, outputs, flags);
}

}  // namespace lmc
