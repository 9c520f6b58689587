#include "compiler/kernel/program.h"

#include <algorithm>

#include "support/error.h"

namespace lmc {
namespace {

class ProgramBuilder {
 public:
  Program build(Module& module, const LowerScan& lower_scan, Loops loops) {
    for (const Global& global : module.globals) add_global(global);
    for (Function& function : module.functions) {
      Entry entry = with_ports(function);
      entry.commands = fuse(function, named_, program_.memory, lower_scan, loops);
      add_entry(std::move(entry));
    }
    return std::move(program_);
  }

  Program build_stateless(Function& function, const std::set<std::string>& later,
                          const LowerScan& lower_scan) {
    Entry forward = with_ports(function);
    for (Buffer& buffer : program_.memory.buffers) buffer.section = Section::kExternal;
    Entry backward = forward;
    backward.name += ".backward";
    const auto is_earlier = [&](uint32_t tensor) {
      return !later.contains(program_.tensors[tensor].name);
    };
    std::erase_if(forward.inputs, std::not_fn(is_earlier));
    std::erase_if(forward.outputs, std::not_fn(is_earlier));
    std::ranges::stable_partition(backward.inputs, is_earlier);
    std::erase_if(backward.outputs, is_earlier);

    TwoCalls calls = fuse_in_two(function, later, named_, program_.memory, lower_scan);
    forward.commands = std::move(calls.forward);
    backward.commands = std::move(calls.backward);
    add_entry(std::move(forward));
    if (!backward.outputs.empty()) add_entry(std::move(backward));
    return std::move(program_);
  }

 private:
  Entry with_ports(const Function& function) {
    Entry entry{function.name};
    for (Value input : function.body.arguments()) {
      entry.inputs.push_back(port(input.name(), Tensor::Role::kInput, input.type()));
    }
    for (size_t i = 0; i < function.output_names.size(); ++i) {
      entry.outputs.push_back(
          port(function.output_names[i], Tensor::Role::kOutput, function.body.yields[i].type()));
    }
    return entry;
  }

  void add_entry(Entry entry) {
    for (Command& command : entry.commands) {
      if (std::holds_alternative<Product>(command.action)) command.knob += " of " + entry.name;
    }
    program_.entries.push_back(std::move(entry));
  }

  void add_global(const Global& global) {
    if (global.kind == Global::Kind::kDerived) {
      named_[global.name] =
          program_.memory.allocate("@" + global.name, global.type, Section::kWeights, true);
    } else {
      const bool is_parameter = global.kind == Global::Kind::kParameter;
      add_tensor({global.name, is_parameter ? Tensor::Role::kParameter : Tensor::Role::kState,
                  global.type, global.fill});
    }
  }

  void add_tensor(Tensor tensor) {
    const bool is_parameter = tensor.role == Tensor::Role::kParameter;
    const View view = program_.memory.allocate("@" + tensor.name, tensor.type,
                                               is_parameter ? Section::kWeights : Section::kState);
    tensor.buffer = view.base.buffer;
    named_[tensor.name] = view;
    program_.tensors.push_back(std::move(tensor));
  }

  // Entry points that use one name for an input or an output share the tensor.
  uint32_t port(const std::string& name, Tensor::Role role, const Type& type) {
    std::vector<Tensor>& tensors = program_.tensors;
    const size_t index = std::ranges::find(tensors, name, &Tensor::name) - tensors.begin();
    if (index == tensors.size()) add_tensor({name, role, type});
    if (tensors[index].role < Tensor::Role::kInput) {
      throw Error("'{}' names both a global and an input or output: rename one", name);
    }
    if (tensors[index].type != type) {
      throw Error("'{}' is {} in one place and {} in another: give them different names", name,
                  tensors[index].type, type);
    }
    return index;
  }

  Program program_;
  NamedViews named_;
};

}  // namespace

Program Program::of(Module& module, const LowerScan& lower_scan, Loops loops) {
  return ProgramBuilder().build(module, lower_scan, loops);
}

Program Program::stateless(Module& module, const std::set<std::string>& later,
                           const LowerScan& lower_scan) {
  return ProgramBuilder().build_stateless(module.functions.front(), later, lower_scan);
}

}  // namespace lmc
