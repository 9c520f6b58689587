#include "compiler/plan/binding.h"

#include <algorithm>
#include <optional>
#include <utility>
#include <variant>
#include <vector>

#include "compiler/kernel/strided.h"
#include "compiler/passes/pass.h"
#include "schema/limits.h"
#include "support/format.h"

namespace lmc {
namespace {

// Below this many elements, vectors save too little to pay for compiling a kernel.
constexpr int64_t kLeastForVectors = 4096;
// A kernel that visits this many times more elements than its ports have, as a softmax does beside
// its targets, loses little to a copy of them, and is slow to compile again.
constexpr int64_t kWorkThatHidesACopy = 128;

/// The most elements that one of the launch's parts visits.
int64_t work_of(const Launch& launch) {
  int64_t work = 0;
  for (const Launch::Part& part : launch.parts) {
    if (const auto* scatter = std::get_if<Scatter>(&part)) {
      work = std::max(
          work, (scatter->graph.extent(scatter->update) * scatter->graph.extent(scatter->column))
                    .extent());
      continue;
    }
    const auto& kernel = std::get<Kernel>(part);
    const int64_t points = product(kernel.extents(kernel.parallel)).extent();
    work = std::max(work, points);
    for (const Kernel::Loop& loop : kernel.loops) {
      work = std::max(work, points * product(kernel.extents(loop.variables)).extent());
    }
  }
  return work;
}

bool touches(const Command& command, BufferId buffer) {
  return command.reads.contains(buffer) || command.writes.contains(buffer);
}

class VariantMaker {
 public:
  VariantMaker(Program& program, const Target& target) : program_(program), target_(target) {}

  void run() {
    for (Tensor& tensor : program_.tensors) add_port(tensor);
    for (Entry& entry : program_.entries) add_variants(entry.commands);
    for (Tensor& tensor : program_.tensors) {
      if (tensor.binding && may_need_copy_.contains(tensor.buffer)) add_copies(tensor);
    }
  }

 private:
  void add_port(Tensor& tensor) {
    Extents extents = tensor.type.extents();
    if (tensor.role < Tensor::Role::kInput || product(extents) <= 1) return;
    std::erase(extents, 1);
    const auto allocate = [&](const char* what, const Type& type) {
      return program_.memory.allocate(strf("{} of @{}", what, tensor.name), type, Section::kState)
          .base.buffer;
    };
    tensor.binding = {.strides = allocate("strides", {DType::kI64, {2, std::ssize(extents)}}),
                      .stand_in = allocate("view", {tensor.type.dtype, {0}})};
    ports_[tensor.buffer] = {extents, tensor.binding->strides};
  }

  void add_variants(std::vector<Command>& commands) {
    for (Command& command : commands) {
      if (auto* loop = std::get_if<Loop>(&command.action)) {
        loops_.push_back(loop->count.extent());
        add_variants(loop->body);
        loops_.pop_back();
        continue;
      }
      Buffers touched;
      int64_t largest = 0;
      for (const auto& [buffer, port] : ports_) {
        if (!touches(command, buffer)) continue;
        touched.insert(buffer);
        largest = std::max(largest, product(port.extents));
      }
      if (touched.empty()) continue;
      const auto* launch = std::get_if<Launch>(&command.action);
      if (launch && work_of(*launch) / kWorkThatHidesACopy < largest) {
        if (largest >= kLeastForVectors)
          add_variant(command, target_.is_cuda() ? kGpuVectorBytes : 1);
        if (add_variant(command, 0)) continue;
      }
      may_need_copy_.merge(touched);
    }
  }

  bool add_variant(Command& command, int64_t row_alignment) const {
    std::optional<Launch> strided =
        with_strides(std::get<Launch>(command.action), ports_, loops_, row_alignment);
    if (!strided) return false;
    if (row_alignment > 1) split_ragged_rows(*strided);
    command.variants.push_back({.action = std::move(*strided),
                                .row_alignment = row_alignment,
                                .starts_early = command.starts_early});
    return true;
  }

  void add_copies(Tensor& tensor) const {
    Tensor::Binding& binding = *tensor.binding;
    const Port& port = ports_.at(tensor.buffer);
    const auto copy = [&](const char* direction, BufferId source, BufferId target) {
      const Launch dense = copy_between(source, target, tensor.type.dtype, port.extents);
      return Command{strf("copy {} the view of @{}", direction, tensor.name),
                     with_strides(dense, {{binding.stand_in, port}}, {}, 0).value()};
    };
    const auto is_among = [&](std::vector<uint32_t> Entry::*list) {
      return std::ranges::any_of(program_.entries, [&](const Entry& entry) {
        return std::ranges::count(entry.*list, &tensor - program_.tensors.data()) > 0;
      });
    };
    if (is_among(&Entry::inputs)) binding.copy_in = {copy("from", binding.stand_in, tensor.buffer)};
    if (is_among(&Entry::outputs)) binding.copy_out = {copy("to", tensor.buffer, binding.stand_in)};
  }

  Program& program_;
  const Target& target_;
  Ports ports_;
  Extents loops_;
  Buffers may_need_copy_;
};

/// Whether the part reads each element of `input` only where it then writes that of `output`.
bool reads_only_own(const Launch::Part& part, BufferId input, BufferId output) {
  const ScalarGraph& graph = graph_of(part);
  const auto* kernel = std::get_if<Kernel>(&part);
  const std::vector<Store> stores = kernel ? kernel->all_stores() : std::vector<Store>();
  for (ScalarId id = 0; id < graph.size(); ++id) {
    if (graph[id].kind != Scalar::Kind::kLoad) continue;
    Address address = graph.arguments()[graph[id].integer].address;
    if (std::exchange(address.buffer, output) != input) continue;
    const auto is_own = [&](const Store& store) {
      return graph.arguments()[store.argument].address == address && store.index == graph[id].index;
    };
    if (std::ranges::none_of(stores, is_own)) return false;
  }
  return true;
}

/// If one view can serve as both, tells the kernels that have both so.
bool allow_in_place(std::vector<Command>& commands, BufferId input, BufferId output) {
  std::vector<const Command*> writers;
  for (const Command& command : commands) {
    if (command.writes.contains(output)) writers.push_back(&command);
  }
  const auto is_overwritten_later = [&](size_t reader) {
    return std::ranges::all_of(
        writers, [&](const Command* writer) { return writer->follows.contains(reader); });
  };
  std::vector<Launch*> sharers;
  for (size_t i = 0; i < commands.size(); ++i) {
    if (!commands[i].reads.contains(input) || is_overwritten_later(i)) continue;
    auto* launch = std::get_if<Launch>(&commands[i].action);
    const auto is_safe = [&](const auto& part) { return reads_only_own(part, input, output); };
    if (!launch || !std::ranges::all_of(launch->parts, is_safe)) return false;
    sharers.push_back(launch);
  }
  for (Launch* launch : sharers) {
    for (Launch::Part& part : launch->parts) {
      std::visit([&](auto& form) { form.graph.allow_aliasing({input, output}); }, part);
    }
  }
  return true;
}

void list_in_place(Entry& entry, const std::vector<Tensor>& tensors) {
  for (const uint32_t input : entry.inputs) {
    if (std::ranges::count(entry.outputs, input) > 0) continue;
    for (const uint32_t output : entry.outputs) {
      if (tensors[input].type == tensors[output].type &&
          allow_in_place(entry.commands, tensors[input].buffer, tensors[output].buffer)) {
        entry.in_place.emplace_back(input, output);
      }
    }
  }
}

const RegisteredPass kPass({
    .name = "prepare-for-views",
    .summary = "add the kernels that strided inputs and outputs need",
    .run_on_commands = prepare_for_views,
});

}  // namespace

void prepare_for_views(Program& program, const CompileOptions& options) {
  if (options.is_stateless) return;  // Its tensors are dense, and its outputs lie apart.
  for (Entry& entry : program.entries) list_in_place(entry, program.tensors);
  if (options.takes_strided_views) VariantMaker(program, options.target).run();
}

}  // namespace lmc
