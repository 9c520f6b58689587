#include "compiler/backends/cpu/routine.h"

#include <algorithm>
#include <memory>
#include <utility>

#include "compiler/backends/cpu/emit_fused.h"
#include "compiler/backends/scalar_text.h"
#include "compiler/kernel/literal.h"

namespace lmc::cpu {

void Routine::run(const Launch::Part& part) {
  std::vector<std::string> pointers;
  for (const Argument& argument : graph_of(part).arguments()) {
    const Access access = argument.is_written ? Access::kWrite : Access::kRead;
    if (argument.is_read) pointer(argument.address, argument.dtype, Access::kRead);
    pointers.push_back(strf("(void*)({})", pointer(argument.address, argument.dtype, access)));
  }
  const std::string text = emit(part).text;
  body_.open("");
  body_.line("void* const pointers[] = {{{}}};", join(pointers, ", "));
  body_.line("{}(pointers, 0, 1);", function(text.substr(text.find('('))));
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

void Routine::repeat(int64_t count, const std::function<void()>& add_body) {
  body_.open("for (i64 step{0} = 0; step{0} < {1}; ++step{0})", depth_++, count);
  add_body();
  --depth_;
  body_.close();
}

void Routine::become(Command& command) && {
  command.note_arguments(arguments_);
  command.action = std::make_shared<const Routine>(std::move(*this));
}

KernelSource Routine::write(const History& /*history*/, Memory& /*memory*/,
                            const CompileOptions& /*options*/) const {
  KernelSource source{
      .libraries = {"backends/cpu/device/routine.inl", "backends/device/tiled_matmul.inl"},
      .blocks = 1};
  std::vector<std::string> pointers;
  for (const Argument& argument : arguments_) {
    source.arguments.push_back(argument.address);
    pointers.push_back(strf("({}*)arguments[{}]", type_name(argument.dtype), pointers.size()));
  }
  SourceWriter out;
  out.line("LMC_ROUTINE void {}_body({}) {{\n{}}}", KernelSource::kSymbol,
           join(parameters(arguments_), ", "), body_.text());
  out.open("extern \"C\" void {}(void* const* arguments, i64, i64)", KernelSource::kSymbol);
  out.line("{}_body({});", KernelSource::kSymbol, join(pointers, ", "));
  out.close();
  source.text = functions_ + out.text();
  return source;
}

std::string Routine::pointer(const Address& address, DType dtype, Access access) {
  const Address start{address.buffer};
  auto argument = std::ranges::find(arguments_, start, &Argument::address);
  if (argument == arguments_.end()) argument = arguments_.insert(argument, {start, dtype});
  (access == Access::kWrite ? argument->is_written : argument->is_read) = true;

  std::string text = strf("a{}", argument - arguments_.begin());
  const auto add = [&](const Dim& bytes, const std::string& factor) {
    if (bytes != 0) text += strf(" + {}{}", factor, bytes.extent() / byte_size(dtype));
  };
  add(address.offset, "");
  for (int depth = 0; const Dim& stride : address.loop_strides)
    add(stride, strf("step{} * ", depth++));
  return text;
}

std::string Routine::pointer(const Address& first, int64_t stride, Access access) {
  return strf("{} + i * {}", pointer(first, DType::kF32, access), stride);
}

std::string Routine::function(const std::string& text) {
  std::string name = strf("{}_{}", KernelSource::kSymbol, function_count_++);
  functions_ += strf("static LMC_INLINE void {}{}", name, text);
  return name;
}

}  // namespace lmc::cpu
