#include "tests/ops/c_tests/emitted_module.h"

#include <dlfcn.h>
#include <unistd.h>

#include <filesystem>

#include "compiler/backends/c/names.h"
#include "compiler/driver/compile_to_c.h"
#include "runtime/core/dtype.h"
#include "support/error.h"
#include "support/files.h"
#include "support/process.h"

namespace lmc::testing {
namespace {

std::shared_ptr<void> build(const c::Files& files, const std::string& caller) {
  static int built = 0;
  const auto folder =
      std::filesystem::temp_directory_path() / strf("lmc-c-test-{}-{}", getpid(), built++);
  create_folder(folder);
  write_file(folder / "m.h", files.header);
  write_file(folder / "m.c", files.source);
  write_file(folder / "caller.c", caller);
  const char* named = std::getenv("CC");
  const ProcessResult result = run_process(
      {named ? named : "cc", "-std=c99", "-Wall", "-Wextra", "-pedantic", "-Werror", "-O2",
       "-march=native", "-fno-stack-protector", "-fPIC", "-shared", "-nostdlib",
       "-Wl,--no-undefined", folder / "m.c", folder / "caller.c", "-o", folder / "m.so"});
  if (!result.succeeded) throw Error("the C in {} does not build:\n{}", folder, result.output);
  void* library = dlopen((folder / "m.so").c_str(), RTLD_NOW);
  std::filesystem::remove_all(folder);
  if (!library) throw Error("{}", dlerror());
  return {library, dlclose};
}

}  // namespace

EmittedModule::EmittedModule(Module module, const NamedElements& weights) {
  c::Identifiers names;
  c::Weights constants;
  std::vector<Tensor*> states;
  std::string members;
  for (const Global& global : module.globals) {
    Tensor& tensor = add(global.name, global.type, module.dimensions);
    if (global.kind == Global::Kind::kParameter) {
      write(global.name, weights.at(global.name));
      constants[global.name] = tensor.own;
    } else {
      states.push_back(&tensor);
      members += strf("state.{}, ", names.make("state", global.name));
    }
  }

  std::string calls;
  for (const Function& function : module.functions) {
    Entry entry{.number = static_cast<int>(entries_.size())};
    std::string arguments;
    const auto pass = [&](const std::string& name, Value value) {
      arguments += strf(", arguments[{}]", entry.arguments.size());
      entry.arguments.push_back(add(name, value.type(), module.dimensions).data);
    };
    for (const Value input : function.body.arguments()) pass(input.name(), input);
    for (size_t i = 0; const Value output : function.body.yields)
      pass(function.output_names[i++], output);
    calls += strf("  if (entry == {}) return {}(&state{});\n", entry.number,
                  names.make("m_run", function.name), arguments);
    entries_[function.name] = entry;
  }

  library_ = build(compile_to_c(std::move(module), constants, "m"),
                   strf("#include \"m.h\"\n"
                        "static m_state state;\n"
                        "void* members[] = {{{}0}};\n"
                        "void init(void) {{ m_init(&state); }}\n"
                        "int run(int entry, void** arguments) {{\n{}  return !arguments;\n}}\n",
                        members, calls));
  reinterpret_cast<void (*)()>(symbol("init"))();
  for (auto* member = static_cast<void**>(symbol("members")); Tensor * state : states)
    state->data = *member++;
}

void EmittedModule::write(const std::string& name, const Elements& elements) {
  const Tensor& tensor = tensors_.at(name);
  runtime::convert(elements.data(), LMC_F64, tensor.data, static_cast<lmc_dtype>(tensor.dtype),
                   tensor.count);
}

void EmittedModule::run(const std::string& name) {
  Entry& entry = entries_.at(name);
  const auto call = reinterpret_cast<int (*)(int, void**)>(symbol("run"));
  if (const int result = call(entry.number, entry.arguments.data()))
    throw Error("{}", reinterpret_cast<const char* (*)(int)>(symbol("m_message"))(result));
}

Elements EmittedModule::read(const std::string& name) {
  const Tensor& tensor = tensors_.at(name);
  Elements elements(tensor.count);
  runtime::convert(tensor.data, static_cast<lmc_dtype>(tensor.dtype), elements.data(), LMC_F64,
                   tensor.count);
  return elements;
}

EmittedModule::Tensor& EmittedModule::add(const std::string& name, const Type& type,
                                          const Bindings& dimensions) {
  const int64_t count = type.elements().evaluate(dimensions);
  Tensor fresh{type.dtype, count, std::string(count * byte_size(type.dtype), '\0')};
  Tensor& tensor = tensors_.try_emplace(name, std::move(fresh)).first->second;
  tensor.data = tensor.own.data();
  return tensor;
}

void* EmittedModule::symbol(const char* name) const { return dlsym(library_.get(), name); }

}  // namespace lmc::testing
