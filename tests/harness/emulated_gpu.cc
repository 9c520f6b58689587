#include "tests/harness/emulated_gpu.h"

#include <dlfcn.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <filesystem>
#include <random>
#include <ranges>
#include <set>

#include "compiler/backends/device_source.h"
#include "compiler/driver/pipeline.h"
#include "support/files.h"
#include "support/process.h"
#include "support/short_float.h"

namespace lmc::testing {
namespace {

using KernelFunction = void(void** arguments);

/// Calls visit with a zero of that type, which is not a short float.
template <class Visit>
auto with_type(DType dtype, Visit visit) {
  if (dtype == DType::kBool) return visit(bool{});
  if (dtype == DType::kI32) return visit(int32_t{});
  if (dtype == DType::kI64) return visit(int64_t{});
  return dtype == DType::kF64 ? visit(double{}) : visit(float{});
}

double load_element(const std::byte* from, DType dtype, int64_t index) {
  if (is_short_float(dtype)) {
    return ShortFloatFormat(element_type(dtype).fraction_bits)
        .decode(reinterpret_cast<const uint16_t*>(from)[index]);
  }
  return with_type(dtype, [&]<class T>(T) {
    return static_cast<double>(reinterpret_cast<const T*>(from)[index]);
  });
}

void store_element(std::byte* to, DType dtype, int64_t index, double value) {
  if (is_short_float(dtype)) {
    reinterpret_cast<uint16_t*>(to)[index] =
        ShortFloatFormat(element_type(dtype).fraction_bits).encode(value);
    return;
  }
  with_type(dtype, [&]<class T>(T) { reinterpret_cast<T*>(to)[index] = static_cast<T>(value); });
}

/// A function that takes the kernel's pointers, and then its dimensions, from one array.
std::string caller_of(const Code::Kernel& kernel) {
  const std::string& text = kernel.source.text;
  const size_t start = text.find(strf("{}(", KernelSource::kSymbol), text.find("__global__"));
  const std::string signature = text.substr(start, text.find(')', start) - start);
  std::vector<std::string> arguments;
  for (size_t i = 0; std::cmp_less_equal(i, std::ranges::count(signature, ',')); ++i)
    arguments.push_back(strf(i < kernel.source.arguments.size() ? "p[{}]" : "i64(p[{}])", i));
  return strf("extern \"C\" void call_{0}(void** p) {{ {0}({1}); }}\n", kernel.symbol,
              join(arguments, ", "));
}

}  // namespace

EmulatedGpu::EmulatedGpu(Module module, const CompileOptions& options, Bindings dimensions)
    : module_(std::move(module)),
      dimensions_(std::move(dimensions)),
      program_(lower(module_, options)),
      code_(generate_code(program_, options)) {
  for (const Buffer& buffer : program_.memory.buffers) {
    const bool is_fresh = !buffer.needs_zeros && !buffers_.empty();
    buffers_.emplace_back(value_of(buffer.size), std::byte(is_fresh ? 0xFF : 0));
  }
  std::mt19937 engine;
  for (const Global& global : module_.globals) {
    const auto [kind, a, b] = global.fill;
    Elements elements(value_of(find(global.name).type.elements()), a);
    for (double& x : elements) {
      if (kind == Fill::Kind::kUniform) x = std::uniform_real_distribution(a, b)(engine);
      if (kind == Fill::Kind::kNormal) x = std::normal_distribution(a, b)(engine);
    }
    EmulatedGpu::write(global.name, elements);
  }
  load_kernels();
}

void EmulatedGpu::load_kernels() {
  const std::filesystem::path folder = LMC_HARNESS_FOLDER;
  // Any other assembly is left out.
  constexpr std::string_view kReciprocal = R"(asm("rcp.approx.ftz.f32 %0, %1;" : "=f"(x) : "f")";
  std::string source =
      read_file(folder / "emulated_cuda.inl") +
      replace_all(cuda_toolchain({Target::cuda(90)})->prelude(), kReciprocal, "x = 1 / (");
  source += read_file(folder / "emulated_tensor_cores.inl");
  std::set<std::string_view> included{"scan/local/gpu/device/tensor_cores.cuh"};
  for (const Code::Kernel& kernel : code_.kernels) {
    for (const std::string_view file : kernel.source.libraries) {
      if (included.insert(file).second) source += device_source(file);
    }
    source += replace_all(kernel.source.text, KernelSource::kSymbol, kernel.symbol);
    source += caller_of(kernel);
  }
  static int count = 0;
  const std::string stem =
      std::filesystem::temp_directory_path() / strf("lmc-emulated-{}-{}", getpid(), count++);
  write_file(stem + ".cc", source);
  const ProcessResult built =
      run_process({"c++", "-std=c++20", "-w", "-ffp-contract=off", "-fsanitize=alignment",
                   "-fno-sanitize-recover", "-fPIC", "-shared", "-fvisibility-inlines-hidden",
                   "-fno-gnu-unique", stem + ".cc", "-o", stem + ".so"});
  if (!built.succeeded) throw Error("{}.cc does not compile:\n{}", stem, built.output);
  library_ = {dlopen((stem + ".so").c_str(), RTLD_NOW), dlclose};
  for (const char* extension : {".cc", ".so"}) std::filesystem::remove(stem + extension);
}

int64_t EmulatedGpu::count_kernels(std::string_view kind) const {
  return std::ranges::count(code_.kernels, kind,
                            [](const Code::Kernel& kernel) { return kernel.source.kind; });
}

int64_t EmulatedGpu::value_of(const Formula& formula) const {
  const Formula::Step* step = formula.step();
  if (!step) return formula.extent().evaluate(dimensions_);
  const int64_t a = value_of(step->a);
  const int64_t b = value_of(step->b);
  if (step->operation == Formula::Operation::kDivideUp) return ceil_div(a, b);
  return step->operation == Formula::Operation::kAdd ? a + b : a * b;
}

std::byte* EmulatedGpu::pointer_to(const Address& address) {
  int64_t offset = value_of(address.offset);
  for (size_t i = 0; const Dim& stride : address.loop_strides)
    offset += iterations_.at(i++) * value_of(stride);
  return buffers_.at(address.buffer).data() + offset;
}

const Tensor& EmulatedGpu::find(const std::string& name) const {
  const auto found = std::ranges::find(program_.tensors, name, &Tensor::name);
  if (found == program_.tensors.end()) throw Error("the program has no tensor '{}'", name);
  return *found;
}

void EmulatedGpu::write(const std::string& tensor, const Elements& elements) {
  const Tensor& found = find(tensor);
  for (int64_t i = 0; i < value_of(found.type.elements()); ++i)
    store_element(pointer_to({found.buffer}), found.type.dtype, i, elements.at(i));
}

Elements EmulatedGpu::read(const std::string& tensor) {
  const Tensor& found = find(tensor);
  Elements elements;
  for (int64_t i = 0; i < value_of(found.type.elements()); ++i)
    elements.push_back(load_element(pointer_to({found.buffer}), found.type.dtype, i));
  return elements;
}

void EmulatedGpu::run(const std::string& entry) {
  run(std::ranges::find(program_.entries, entry, &Entry::name)->commands);
  if (const double code = load_element(buffers_[Memory::kFaultBuffer].data(), DType::kI64, 0))
    throw Error("a kernel reported fault {}", code);
}

void EmulatedGpu::run(const std::vector<Command>& commands) {
  for (const Command& command : commands) {
    if (const auto* loop = std::get_if<Loop>(&command.action)) {
      for (iterations_.push_back(0); iterations_.back() < value_of(loop->count);
           ++iterations_.back())
        run(loop->body);
      iterations_.pop_back();
    } else if (const auto* product = std::get_if<Product>(&command.action)) {
      multiply(*product);
    } else if (const auto* convolution = std::get_if<Convolution>(&command.action)) {
      convolve(*convolution);
    } else {
      launch(code_.calls.at(&command));
    }
  }
}

void EmulatedGpu::launch(const Code::Call& call) {
  const Code::Kernel& kernel = code_.kernels[call.kernel];
  std::vector<void*> arguments;
  for (const Address& address : call.arguments) arguments.push_back(pointer_to(address));
  for (const int64_t extent : dimensions_ | std::views::values)
    arguments.push_back(reinterpret_cast<void*>(extent));
  const auto run_block = reinterpret_cast<bool (*)(KernelFunction*, void**, int64_t, int)>(
      dlsym(library_.get(), "run_block"));
  const auto function =
      reinterpret_cast<KernelFunction*>(dlsym(library_.get(), ("call_" + kernel.symbol).c_str()));
  for (int64_t block = 0; block < value_of(kernel.source.blocks); ++block) {
    if (!run_block(function, arguments.data(), block, kernel.source.threads))
      throw Error("block {} of {} waits for ever", block, kernel.symbol);
  }
}

void EmulatedGpu::convolve(const Convolution& convolution) {
  const Node& node = *convolution.node;
  const std::array views{convolution.input, convolution.weight, convolution.output};
  const size_t given = node.text("gives") == "input" ? 0 : node.text("gives") == "weight" ? 1 : 2;
  std::array<Extents, 3> shapes;
  std::array<Elements, 3> tensors;
  for (size_t i = 0; i < views.size(); ++i) {
    for (const Dim& extent : views[i].extents) shapes[i].push_back(value_of(extent));
    tensors[i].resize(product(shapes[i]));
    for (size_t k = 0; i != given && k < tensors[i].size(); ++k)
      tensors[i][k] = load_element(pointer_to(views[i].start()), views[i].dtype, k);
  }
  const auto& [input, weight, output] = shapes;
  const int64_t outputs_of_a_group = output.back() / node.integer("groups");
  const int64_t terms = product(weight) / weight[0];
  for (int64_t term = 0; term < product(output) * terms; ++term) {
    const int64_t channel = term / terms % output.back();
    int64_t place = channel / outputs_of_a_group * weight.back() + term % weight.back();
    int64_t position = term / terms / output.back(), tap = term % terms / weight.back();
    int64_t stride = input.back();
    bool is_inside = true;
    for (size_t axis = input.size() - 2; axis > 0; stride *= input[axis--]) {
      const int64_t at = position % output[axis] * node.axes("strides")[axis - 1] +
                         tap % weight[axis] * node.axes("dilations")[axis - 1] -
                         node.axes("padding")[axis - 1];
      is_inside &= at >= 0 && at < input[axis];
      place += at * stride;
      position /= output[axis];
      tap /= weight[axis];
    }
    if (!is_inside) continue;
    const std::array places{place + position * stride, channel * terms + term % terms,
                            term / terms};
    const auto factor = [&](size_t i) { return tensors[i % 3][places[i % 3]]; };
    tensors[given][places[given]] += factor(given + 1) * factor(given + 2);
  }
  for (size_t k = 0; k < tensors[given].size(); ++k)
    store_element(pointer_to(views[given].start()), views[given].dtype, k, tensors[given][k]);
}

void EmulatedGpu::multiply(const Product& product) {
  const auto place = [&](const Matrix& matrix) {
    const int64_t pitch = value_of(matrix.pitch);
    return [&matrix, pitch, stride = value_of(matrix.batch_stride)](int64_t nth, int64_t i,
                                                                    int64_t j) {
      return nth * stride + (matrix.transposed ? j * pitch + i : i * pitch + j);
    };
  };
  const auto in_a = place(product.a);
  const auto in_b = place(product.b);
  const auto in_c = place(product.c);
  const std::byte* a = pointer_to(product.a.start);
  const std::byte* b = pointer_to(product.b.start);
  const int64_t m = value_of(product.m);
  const int64_t n = value_of(product.n);
  const int64_t depth = value_of(product.k);
  for (int64_t i = 0; i < value_of(product.batch) * m * n; ++i) {
    const int64_t nth = i / (m * n);
    double sum = 0;
    for (int64_t k = 0; k < depth; ++k) {
      sum += load_element(a, product.a.dtype, in_a(nth, i / n % m, k)) *
             load_element(b, product.b.dtype, in_b(nth, k, i % n));
    }
    store_element(pointer_to(product.c.start), product.c.dtype, in_c(nth, i / n % m, i % n), sum);
  }
}

}  // namespace lmc::testing
