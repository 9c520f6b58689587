#include "compiler/backends/c/emit_program.h"

#include <algorithm>

#include "compiler/backends/c/dialect.h"
#include "compiler/backends/c/emit_fused.h"
#include "compiler/backends/c/interface.h"
#include "compiler/backends/c/names.h"
#include "compiler/backends/c/workspace.h"
#include "compiler/backends/device_source.h"
#include "compiler/backends/source_writer.h"
#include "compiler/backends/tiled_matmul.h"
#include "compiler/ir/names.h"
#include "support/error.h"

namespace lmc::c {
namespace {

std::string prefix_of(const std::string& name) {
  std::string prefix = replace_all(replace_all(name, "-", "_"), ".", "_");
  if (!is_identifier(prefix) || prefix.starts_with('_')) {
    throw Error(
        "the name '{}' cannot start the names of C functions\n"
        "  to fix: name the file with a letter, and then letters, digits, '_', '-' or '.'",
        name);
  }
  return prefix;
}

class ProgramWriter {
 public:
  ProgramWriter(const Program& program, const Weights& weights, const std::string& name)
      : program_(program),
        name_(name),
        interface_(program, prefix_of(name)),
        weights_(program, weights),
        workspace_(program) {
    given_[Memory::kFaultBuffer] = "&fault";
    for (const auto& [member, tensor] : interface_.states)
      given_[tensor->buffer] = "state->" + member;
  }

  Files write() {
    write_reset();
    for (const Interface::Run& run : interface_.runs) write_run(run);
    write_init();
    write_message();
    return {interface_.header(workspace_.members()),
            strf("/* Written by `lmc compile --emit c`. */\n#include \"{}.h\"\n\n", name_) +
                device_source("backends/c/device/prelude.inl") +
                device_source("backends/c/device/scalars.inl") + op_functions() +
                device_source("backends/device/tiled_matmul.inl") + weights_.definitions() +
                functions_ + '\n' + out_.text()};
  }

 private:
  void write_reset() {
    out_.open("LMC_ATTRIBUTES void {0}_reset({0}_state* state)", interface_.prefix);
    for (const Interface::Array& state : interface_.states) {
      const Fill& fill = state.tensor->fill;
      if (fill.kind == Fill::Kind::kUniform || fill.kind == Fill::Kind::kNormal) {
        throw Error(
            "the state '{}' starts at random, which the C cannot draw\n"
            "  to fix: start it at a constant",
            state.tensor->name);
      }
      out_.line("for (ptrdiff_t i = 0; i < {}; ++i) state->{}[i] = {};", state.elements(),
                state.name, stored_literal(fill.a, state.tensor->type.dtype));
    }
    out_.close("\n");
  }

  void write_init() {
    out_.open("void {0}_init({0}_state* state)", interface_.prefix);
    out_.line("clear_bytes(state, sizeof *state);");
    out_.line("{}_reset(state);", interface_.prefix);
    const auto refresh = std::ranges::find(program_.entries, kRefreshFunction, &Entry::name);
    if (refresh != program_.entries.end()) {
      for (const std::string& statement : workspace_.pool_pointers()) out_.line("{}", statement);
      write_entry(*refresh);
    }
    for (const std::string& statement : packed_by_init_) out_.line("{}", statement);
    out_.close("\n");
  }

  void write_run(const Interface::Run& run) {
    out_.open("{}", interface_.signature(run));
    for (const std::string& statement : workspace_.pool_pointers()) out_.line("{}", statement);
    out_.line("i64 fault = 0;");
    out_.line("const unsigned mode = float_mode();");
    out_.line("set_float_mode(mode | LMC_FLUSH_TO_ZERO);");
    for (const auto& [name, tensor] : run.inputs) {
      given_[tensor->buffer] = name;
      if (workspace_.contains(tensor->buffer))
        copy(workspace_.place(tensor->buffer), name, *tensor);
    }
    write_entry(*run.entry);
    for (const auto& [name, tensor] : run.outputs)
      copy(name, workspace_.place(tensor->buffer), *tensor);
    out_.line("set_float_mode(mode);");
    out_.line("return (int)fault;");
    out_.close("\n");
  }

  void write_message() {
    out_.open("const char* {}_message(int result)", interface_.prefix);
    for (int code = 1; const std::string& fault : program_.memory.faults)
      out_.line("if (result == {}) return {};", code++,
                string_literal(replace_all(fault, "{} ", "")));
    out_.line(R"(return result == 0 ? "no error" : "no run gives this result";)");
    out_.close();
  }

  void copy(const std::string& to, const std::string& from, const Tensor& tensor) {
    out_.line("copy_bytes({}, {}, {});", to, from,
              tensor.type.elements() * byte_size(tensor.type.dtype));
  }

  void write_entry(const Entry& entry) {
    for (const Command& command : entry.commands) {
      write_command(command, 0);
      workspace_.release_floats();
    }
  }

  void write_command(const Command& command, int depth) {
    out_.line("/* {} */", string_literal(command.label));
    if (const auto* launch = std::get_if<Launch>(&command.action)) {
      for (const Launch::Part& part : launch->parts) write_launch(part);
    } else if (const auto* product = std::get_if<Product>(&command.action)) {
      write_product(*product);
    } else if (const auto* loop = std::get_if<Loop>(&command.action)) {
      write_loop(*loop, depth);
    } else {
      throw Error("{} needs a library or a device, which the C does without", command.label);
    }
  }

  void write_launch(const Launch::Part& part) {
    std::vector<std::string> arguments;
    for (const Argument& argument : graph_of(part).arguments())
      arguments.push_back(pointer(argument.address, argument.dtype));
    out_.line("{}({});", function("void", "kernel", emit_fused(part)), join(arguments, ", "));
  }

  void write_loop(const Loop& loop, int depth) {
    for (const Command& command : loop.body) {
      const auto* product = std::get_if<Product>(&command.action);
      if (!product) continue;
      const TiledMatmul matmul = TiledMatmul::of(*product, program_);
      if (matmul.b_is_invariant) packed_ahead_[product] = panels_of(matmul);
    }
    out_.open("for (ptrdiff_t step{0} = 0; step{0} < {1}; ++step{0})", depth, loop.count);
    for (const Command& command : loop.body) write_command(command, depth + 1);
    out_.close();
  }

  void write_product(const Product& product) {
    const TiledMatmul x = TiledMatmul::of(product, program_);
    const std::string b =
        packed_ahead_.contains(&product) ? packed_ahead_.at(&product) : panels_of(x);
    out_.line("{}{}({}, {}, {});", for_each_of(x.batch),
              function("LMC_CONTRACTING void", "matmul", x.multiplying_function()), pointer(x, x.a),
              b, pointer(x, x.c));
  }

  /// A pointer to the panels of b, after any statement that packs them.
  std::string panels_of(const TiledMatmul& x) {
    if (x.panels == TiledMatmul::Panels::kInPlace) return pointer(x, x.b);
    const int64_t count = x.packed_count();
    const std::string within = count == 1 ? "" : strf(" + i * {}", x.packed_size());
    if (x.panels == TiledMatmul::Panels::kWeights)
      return weights_.rearranged(x.b.start.buffer, x.packed_positions()) + within;
    const bool lasts = x.panels == TiledMatmul::Panels::kDerived;
    const int64_t size = count * x.packed_size();
    std::string panels =
        (lasts ? workspace_.keep(DType::kF32, size) : workspace_.borrow_floats(size)) + within;
    const std::string packing =
        strf("{}{}({}, {});", for_each_of(count), function("void", "pack", x.packing_function()),
             pointer(x, x.b), panels);
    lasts ? packed_by_init_.push_back(packing) : out_.line("{}", packing);
    return panels;
  }

  static std::string for_each_of(int64_t batch) {
    return batch == 1 ? "" : strf("for (ptrdiff_t i = 0; i < {}; ++i) ", batch);
  }

  std::string pointer(const TiledMatmul& x, const TiledMatmul::Operand& operand) {
    const bool moves = x.batch > 1 && operand.batch != 0;
    return pointer(operand.start, x.dtype) + (moves ? strf(" + i * {}", operand.batch) : "");
  }

  std::string pointer(const Address& address, DType dtype) {
    const BufferId buffer = address.buffer;
    std::string text = workspace_.contains(buffer) ? workspace_.place(buffer)
                       : weights_.contains(buffer) ? weights_.whole(buffer)
                                                   : given_.at(buffer);
    const auto add = [&](const Dim& bytes, const std::string& factor) {
      if (bytes != 0) text += strf(" + {}{}", factor, bytes.extent() / byte_size(dtype));
    };
    add(address.offset, "");
    for (int depth = 0; const Dim& stride : address.loop_strides)
      add(stride, strf("step{} * ", depth++));
    return text;
  }

  /// Defines a function, unless one has the same text, and returns its name.
  std::string function(std::string_view type, std::string_view kind, const std::string& text) {
    const auto [entry, is_new] =
        function_names_.try_emplace(text, strf("{}{}", kind, function_names_.size()));
    if (is_new) functions_ += strf("\nLMC_KERNEL {} {}{}", type, entry->second, text);
    return entry->second;
  }

  const Program& program_;
  const std::string& name_;
  const Interface interface_;
  WeightArrays weights_;
  Workspace workspace_;
  std::map<BufferId, std::string> given_;  ///< pointers to what is in neither of those two
  std::map<const Product*, std::string> packed_ahead_;
  std::vector<std::string> packed_by_init_;
  std::map<std::string, std::string> function_names_;
  std::string functions_;
  SourceWriter out_;
};

}  // namespace

Files emit_program(const Program& program, const Weights& weights, const std::string& name) {
  return ProgramWriter(program, weights, name).write();
}

}  // namespace lmc::c
