#include "compiler/backends/cpu/routine.h"

#include <algorithm>
#include <memory>
#include <utility>

#include "compiler/backends/cpu/emit_fused.h"
#include "compiler/backends/scalar_text.h"
#include "compiler/kernel/literal.h"
#include "support/error.h"

namespace lmc::cpu {
namespace {

constexpr int64_t kCacheLine = 64;

}  // namespace

void Routine::add(const Command& command, const AddProduct& add_product) {
  if (const auto* kernels = std::get_if<Launch>(&command.action)) {
    launch(kernels->parts.at(0));
  } else if (const auto* loop = std::get_if<Loop>(&command.action)) {
    repeat("0", source_text(loop->count, "i64"), *loop, add_product);
  } else {
    add_product(std::get<Product>(command.action));
  }
}

void Routine::add_tasks(const Loop& loop, Memory& memory) {
  tasks_ = loop.count;
  repeat("begin", "end", loop, [](const Product&) { throw InternalError("a task has a matmul"); });
  if (loop.count == 1) return;
  for (const Argument& argument : arguments_) {
    const BufferId id = argument.address.buffer;
    if (!argument.is_written || divided_.contains(id) || id == Memory::kFaultBuffer) continue;
    Buffer& buffer = memory.buffers[id];
    private_bytes_[id] = ceil_div(buffer.size, kCacheLine) * kCacheLine;
    buffer.size = private_bytes_[id] * loop.count;
    buffer.bytes = buffer.size.bound();
  }
}

void Routine::launch(const Launch::Part& part) {
  const ScalarGraph& graph = graph_of(part);
  std::vector<std::string> arguments;
  for (const Argument& argument : graph.arguments()) {
    const Access access = argument.is_written ? Access::kWrite : Access::kRead;
    if (argument.is_read) pointer(argument.address, argument.dtype, Access::kRead);
    arguments.push_back(strf("(void*)({})", pointer(argument.address, argument.dtype, access)));
  }
  for (size_t i = 0; i < graph.dimension_count(); ++i) arguments.push_back(strf("(void*)d{}", i));
  const KernelSource kernel = emit(part);
  body_.open("");
  body_.line("void* const arguments[] = {{{}}};", join(arguments, ", "));
  body_.line("{}(arguments, 0, {});", function(kernel.text.substr(kernel.text.find('('))),
             source_text(kernel.blocks, "i64"));
  body_.close();
}

void Routine::repeat(const std::string& begin, const std::string& end, const Loop& loop,
                     const AddProduct& add_product) {
  body_.open("for (i64 step{0} = {1}; step{0} < {2}; ++step{0})", depth_++, begin, end);
  for (const Command& inner : loop.body) add(inner, add_product);
  --depth_;
  body_.close();
}

void Routine::pack(const TiledMatmul& x, BufferId panels) {
  const std::string b = pointer(x.b.start, x.b.batch, Access::kRead);
  const std::string packed = pointer({panels}, x.packed_size(), Access::kWrite);
  body_.line("for (i64 i = 0; i < {}; ++i) {}({}, {});", x.packed_count(),
             function(x.packing_function()), b, packed);
}

void Routine::multiply(const TiledMatmul& x, std::optional<BufferId> panels) {
  const std::string a = pointer(x.a.start, x.a.batch, Access::kRead);
  const std::string b =
      panels ? pointer({*panels}, x.packed_count() > 1 ? x.packed_size() : 0, Access::kRead)
             : pointer(x.b.start, x.b.batch, Access::kRead);
  const std::string c = pointer(x.c.start, x.c.batch, Access::kWrite);
  body_.line("for (i64 i = 0; i < {}; ++i) {}({}, {}, {});", x.batch,
             function(x.multiplying_function()), a, b, c);
}

void Routine::become(Command& command) && {
  command.note_arguments(arguments_);
  command.action = std::make_shared<const Routine>(std::move(*this));
}

KernelSource Routine::write(const History& /*history*/, Memory& /*memory*/,
                            const CompileOptions& options) const {
  KernelSource source{
      .libraries = {"backends/cpu/device/routine.inl", "backends/device/tiled_matmul.inl"},
      .blocks = tasks_.value_or(1)};
  std::vector<std::string> taken = parameters(arguments_);
  std::vector<std::string> given;
  for (const Argument& argument : arguments_) {
    source.arguments.push_back(argument.address);
    std::string start = strf("arguments[{}]", given.size());
    // A thread's tasks all use the temporaries of its first, which are in its cache by then.
    if (const auto own = private_bytes_.find(argument.address.buffer); own != private_bytes_.end())
      start = strf("((char*){} + begin * {})", start, source_text(own->second, "i64"));
    given.push_back(strf("({}*){}", type_name(argument.dtype), start));
  }
  SourceWriter entry;
  entry.open("extern \"C\" void {}(void* const* arguments, i64 begin, i64 end)",
             KernelSource::kSymbol);
  for (size_t i = 0; i < options.bounds.size(); ++i) {
    entry.line("const i64 d{} = reinterpret_cast<i64>(arguments[{}]);", i, given.size());
    taken.push_back(strf("i64 d{}", i));
    given.push_back(strf("d{}", i));
  }
  taken.emplace_back("i64 begin, i64 end");
  given.emplace_back("begin, end");
  entry.line("{}_body({});", KernelSource::kSymbol, join(given, ", "));
  entry.close();
  source.text = strf("{}LMC_ROUTINE void {}_body({}) {{\n{}}}\n{}", functions_,
                     KernelSource::kSymbol, join(taken, ", "), body_.text(), entry.text());
  return source;
}

std::string Routine::pointer(const Address& address, DType dtype, Access access) {
  const Address start{address.buffer};
  auto argument = std::ranges::find(arguments_, start, &Argument::address);
  if (argument == arguments_.end()) argument = arguments_.insert(argument, {start, dtype});
  (access == Access::kWrite ? argument->is_written : argument->is_read) = true;
  if (!address.loop_strides.empty() && address.loop_strides[0] != 0) divided_.insert(start.buffer);

  std::string text = strf("a{}", argument - arguments_.begin());
  const auto add = [&](const Dim& bytes, const std::string& factor) {
    if (bytes == 0) return;
    text += strf(" + {}{}", factor, source_text(bytes.divided_by(byte_size(dtype)).value(), "i64"));
  };
  add(address.offset, "");
  for (int depth = 0; const Dim& stride : address.loop_strides)
    add(stride, strf("step{} * ", depth++));
  return text;
}

std::string Routine::pointer(const Address& first, int64_t stride, Access access) {
  return strf("{} + i * {}", pointer(first, DType::kF32, access), stride);
}

// A task's kernels may be many, and each is long enough to pay for a call.
std::string Routine::function(const std::string& text) {
  std::string name = strf("{}_{}", KernelSource::kSymbol, function_count_++);
  functions_ += strf("{} void {}{}", tasks_ ? "LMC_ROUTINE" : "static LMC_INLINE", name, text);
  return name;
}

}  // namespace lmc::cpu
