#include "compiler/backends/c/workspace.h"

#include <algorithm>

#include "compiler/backends/c/dialect.h"
#include "support/format.h"

namespace lmc::c {
namespace {

constexpr int64_t kCacheLine = 64;

/// The element type of each buffer that the workspace holds.
std::map<BufferId, DType> find_buffers(const Program& program) {
  std::map<BufferId, DType> types;
  Buffers written;
  for (const Entry& entry : program.entries) {
    for_each_command(entry.commands, [&](const Command& command) {
      written.insert(command.writes.begin(), command.writes.end());
      if (const auto* product = std::get_if<Product>(&command.action)) {
        for (const Matrix* matrix : {&product->a, &product->b, &product->c})
          types[matrix->start.buffer] = matrix->dtype;
      } else if (const auto* launch = std::get_if<Launch>(&command.action)) {
        for (const Launch::Part& part : launch->parts) {
          for (const Argument& argument : graph_of(part).arguments())
            types[argument.address.buffer] = argument.dtype;
        }
      }
    });
    for (const uint32_t output : entry.outputs) written.insert(program.tensors[output].buffer);
  }
  for (const Tensor& tensor : program.tensors) {
    types[tensor.buffer] = tensor.type.dtype;
    if (tensor.role < Tensor::Role::kInput || !written.contains(tensor.buffer))
      types.erase(tensor.buffer);
  }
  types.erase(Memory::kFaultBuffer);
  return types;
}

}  // namespace

Workspace::Workspace(const Program& program) {
  const std::vector<Buffer>& buffers = program.memory.buffers;
  std::map<BufferId, DType> types = find_buffers(program);

  // Scratch buffers overlap as they do in the arena, without the gaps that other types leave.
  std::multimap<int64_t, BufferId> scratch;
  for (const auto& [id, dtype] : types) {
    if (buffers[id].section == Section::kScratch) scratch.emplace(buffers[id].offset, id);
  }
  std::map<DType, int64_t> gaps;
  for (const auto& [offset, id] : scratch) {
    const DType dtype = types.at(id);
    gaps[dtype] = std::max(gaps[dtype], offset - pool_bytes_[dtype]);
    add_to_pool(id, dtype, offset - gaps[dtype], buffers[id].bytes);
  }

  for (const Tensor& port : program.tensors) {
    const DType dtype = port.type.dtype;
    if (types.contains(port.buffer))
      add_to_pool(port.buffer, dtype, pool_bytes_[dtype], buffers[port.buffer].bytes);
  }

  for (const auto& [id, dtype] : types) {
    if (!contains(id)) places_[id] = keep(dtype, buffers[id].bytes / byte_size(dtype));
  }
}

std::string Workspace::keep(DType dtype, int64_t count) {
  const std::string name = strf("kept{}", lasting_.size());
  lasting_.push_back(strf("{} {}[{}]", stored_type(dtype), name, std::max<int64_t>(count, 1)));
  return "state->workspace." + name;
}

void Workspace::add_to_pool(BufferId buffer, DType dtype, int64_t offset, int64_t bytes) {
  places_[buffer] = strf("{}_pool + {}", dtype, offset / byte_size(dtype));
  pool_bytes_[dtype] = std::max(pool_bytes_[dtype], round_up(offset + bytes, kCacheLine));
}

std::string Workspace::borrow_floats(int64_t count) {
  const int64_t size = byte_size(DType::kF32);
  const int64_t start = pool_bytes_.at(DType::kF32) + borrowed_;
  borrowed_ += round_up(count * size, kCacheLine);
  most_borrowed_ = std::max(most_borrowed_, borrowed_);
  return strf("f32_pool + {}", start / size);
}

std::vector<std::string> Workspace::pool_pointers() const {
  std::vector<std::string> statements;
  for (const auto& [dtype, bytes] : pool_bytes_) {
    statements.push_back(strf("{0}* const {1}_pool = aligned(state->workspace.{1}_room);",
                              stored_type(dtype), dtype));
  }
  return statements;
}

std::vector<std::string> Workspace::members() const {
  std::vector<std::string> members = lasting_;
  for (const auto& [dtype, bytes] : pool_bytes_) {
    const int64_t room = bytes + (dtype == DType::kF32 ? most_borrowed_ : 0) + kCacheLine;
    members.push_back(strf("{} {}_room[{}]", stored_type(dtype), dtype, room / byte_size(dtype)));
  }
  return members;
}

}  // namespace lmc::c
