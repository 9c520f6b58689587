// Turns a plan file into a Plan. FlatBuffers' verifier vouches for the encoding alone, so indices,
// enumerators and address ranges are checked here, as they are read.

#include <algorithm>
#include <limits>

#include "runtime/core/dtype.h"
#include "runtime/core/error_context.h"
#include "runtime/core/plan.h"
#include "schema/envelope.h"
#include "schema/limits.h"
#include "schema/plan_generated.h"
#include "schema/sizes.h"
#include "schema/untrusted.h"
#include "support/error.h"

namespace lmc::runtime {
namespace {

namespace fb = lmc::plan;

template <class T>
using Tables = flatbuffers::Vector<flatbuffers::Offset<T>>;

constexpr uint32_t kMaxLanes = 64;
constexpr size_t kArenaSections = 3;
constexpr int64_t kMaxExtent = std::numeric_limits<int32_t>::max();

template <class... Args>
void require(bool holds, std::string_view flaw, const Args&... args) {
  if (!holds) throw Error(flaw, args...);
}

int64_t add(int64_t a, int64_t b) {
  require(!__builtin_add_overflow(a, b, &a), "a size overflows");
  return a;
}

int64_t multiply(std::initializer_list<int64_t> factors) {
  int64_t product = 1;
  for (const int64_t factor : factors) {
    require(!__builtin_mul_overflow(product, factor, &product), "a size overflows");
  }
  return product;
}

int64_t extent(int64_t value, std::string_view what) {
  require(value >= 1 && value <= kMaxExtent, "{} is {}, outside 1 to {}", what, value, kMaxExtent);
  return value;
}

size_t index(size_t value, size_t count, std::string_view what) {
  require(value < count, "it names {} {}, and there are {}", what, value, count);
  return value;
}

/// The runtime's enumerators have the schema's values.
template <class Ours, class Theirs>
Ours choice(Theirs value, std::string_view what) {
  require(value <= Theirs::MAX, "{} {} is unknown", what, static_cast<int>(value));
  return static_cast<Ours>(value);
}

template <class Table>
const Table& present(const Table* table, std::string_view what) {
  require(table != nullptr, "{} is missing", what);
  return *table;
}

class PlanReader : PartReader {
 public:
  /// A name is read twice: once for messages.
  PlanReader(const fb::Plan& source, size_t size, Plan& plan)
      : PartReader(2 * size), source_(source), plan_(plan) {}

  /// With no dimensions, at the bounds.
  void read(std::span<const int64_t> dimensions = {}) {
    read_description();
    read_sizes(dimensions);
    source_.saved() != nullptr ? read_stateless_memory() : read_arena();
    for (const fb::Tensor* tensor : items(source_.tensors())) {
      plan_.tensors.push_back(
          in_context([&] { return read(*tensor); }, "tensor '{}'", text(tensor->name())));
    }
    for (const fb::Binary* binary : items(source_.binaries())) {
      plan_.binaries.push_back(bytes(binary->code()));
      require(!plan_.binaries.back().empty(), "a binary is empty");
    }
    for (const fb::Kernel* kernel : items(source_.kernels())) {
      plan_.kernels.push_back(
          in_context([&] { return read(*kernel); }, "kernel '{}'", text(kernel->symbol())));
    }
    for (const fb::CudnnLayer* layer : items(source_.cudnn_layers())) {
      plan_.cudnn_layers.push_back(in_context([&] { return read(*layer); }, "a cuDNN layer"));
    }
    for (size_t i = 0; i < plan_.tensors.size(); ++i) {
      Tensor& tensor = plan_.tensors[i];
      if (const fb::Binding* binding = source_.tensors()->Get(i)->binding()) {
        tensor.binding =
            in_context([&] { return read(*binding, tensor); }, "tensor '{}'", tensor.name);
      }
    }
    for (const fb::Entry* entry : items(source_.entries())) {
      plan_.entries.push_back(in_context([&] { return read(*entry); }, "@{}", text(entry->name())));
    }
    plan_.refresh = {"refresh", in_context([&] { return read(source_.refresh()); }, "@refresh")};
    in_context([&] { read_faults(); }, "the fault buffer");
  }

 private:
  struct Buffer {
    Range range;
    uint32_t base;
  };

  void read_description() {
    const fb::Target& target = present(source_.target(), "the target");
    plan_.device = choice<DeviceKind>(target.device(), "device");
    plan_.architecture = text(target.architecture());
    plan_.precision = choice<Precision>(target.precision(), "precision");
    for (const fb::Dimension* dimension : items(source_.dimensions())) {
      plan_.dimensions[text(dimension->name())] = dimension->extent();
    }
    for (const fb::Property* property : items(source_.properties())) {
      plan_.properties[text(property->key())] = text(property->value());
    }
    for (const auto* library : items(source_.libraries())) {
      require(!text(library).empty(), "a library has no name");
    }
    plan_.model = bytes(source_.model());
    if (source_.ranks() == 0) return;
    index(source_.rank(), extent(source_.ranks(), "the number of ranks"), "rank");
    plan_.shard = {source_.rank(), source_.ranks()};
  }

  void read_sizes(std::span<const int64_t> dimensions) {
    dimensions_.assign(dimensions.begin(), dimensions.end());
    for (const auto* stored : items(source_.bounded())) {
      const std::string& name = plan_.bounded.emplace_back(text(stored));
      require(source_.saved() != nullptr, "it has a bound for '{}', and is not stateless", name);
      require(plan_.dimensions.contains(name), "it has no dimension '{}' to bound", name);
      if (dimensions.empty()) dimensions_.push_back(extent(plan_.dimensions.at(name), "a bound"));
    }
    std::vector<fb::Formula> formulas;
    for (const fb::Formula* formula : items(source_.formulas())) formulas.push_back(*formula);
    size_ = Sizes(dimensions_, formulas);
  }

  void read_arena() {
    std::vector<Range> sections;
    for (const int64_t size : items(source_.section_bytes())) {
      require(size >= 0, "a section has {} bytes", size);
      const int64_t start = add(plan_.arena_bytes, -plan_.arena_bytes & (kBufferAlignment - 1));
      sections.push_back({start, size});
      plan_.arena_bytes = add(start, size);
    }
    require(sections.size() == kArenaSections, "it has {} sections", sections.size());
    plan_.weights_bytes = sections[static_cast<size_t>(fb::Section::State)].offset;
    plan_.scratch = sections[static_cast<size_t>(fb::Section::Scratch)];

    for (const fb::Buffer* buffer : items(source_.buffers())) {
      const Range section =
          sections[index(choice<size_t>(buffer->section(), "section"), kArenaSections, "section")];
      require(buffer->offset() >= 0 && buffer->size() >= 0 &&
                  add(buffer->offset(), buffer->size()) <= section.bytes,
              "buffer {} lies outside its section", buffers_.size());
      require(buffer->offset() % kBufferAlignment == 0, "buffer {} is misaligned", buffers_.size());
      buffers_.push_back({{section.offset + buffer->offset(), buffer->size()},
                          buffer->section() == fb::Section::Weights ? kWeights : kArena});
    }
  }

  /// A buffer is empty until a layout places it.
  void read_stateless_memory() {
    require(!plan_.shard && items(source_.cudnn_layers()).empty(),
            "it is stateless, and has ranks or cuDNN layers");
    plan_.base_count = kFirstExternal;
    for (const fb::Buffer* buffer : items(source_.buffers())) {
      const int64_t bytes = size_(buffer->size());
      require(bytes >= 0, "buffer {} has {} bytes", buffers_.size(), bytes);
      const auto base = static_cast<uint32_t>(kFirstExternal + buffers_.size());
      const bool is_external = buffer->section() == fb::Section::External;
      buffers_.push_back(is_external ? Buffer{{0, bytes}, base} : Buffer{{}, kWorkspace});
      if (is_external) plan_.base_count = base + 1;
    }
    plan_.saved = place(*source_.saved(), kSaved);
  }

  Footprint place(const fb::Layout& layout, Base base) {
    Footprint block;
    std::vector<int64_t> ends;
    for (const fb::Placement* placement : items(layout.placements())) {
      int64_t start = 0;
      for (const uint32_t lower : items(placement->above()))
        start = std::max(start, ends[index(lower, ends.size(), "placement")]);
      const size_t number = index(placement->buffer(), buffers_.size(), "buffer");
      require(buffers_[number].base == kWorkspace, "buffer {} has two places", number);
      const int64_t bytes = size_(source_.buffers()->Get(number)->size());
      buffers_[number] = {{start, bytes}, base};
      ends.push_back(add(add(start, bytes), -bytes & (kBufferAlignment - 1)));
      block.bytes = std::max(block.bytes, ends.back());
      if (ends.size() <= layout.cleared()) block.cleared_bytes = block.bytes;
    }
    return block;
  }

  Footprint place_workspace(const fb::Entry& entry) {
    if (!plan_.saved) return {};
    for (Buffer& buffer : buffers_) {
      if (buffer.base == kWorkspace) buffer = {{}, kWorkspace};
    }
    return place(present(entry.workspace(), "its workspace"), kWorkspace);
  }

  void read_faults() {
    for (const auto* fault : items(source_.faults())) plan_.faults.push_back(text(fault));
    if (plan_.faults.empty()) return;
    plan_.fault_offset = lasting_range(source_.fault_buffer(), sizeof(Fault)).offset;
    plan_.fault_base = buffer(source_.fault_buffer()).base;
  }

  Buffer buffer(uint32_t number) const {
    return buffers_[index(number, buffers_.size(), "buffer")];
  }

  /// The first `size` bytes of a buffer that lasts between calls.
  Range lasting_range(uint32_t number, int64_t size) const {
    const auto [range, base] = buffer(number);
    require(!plan_.saved || base >= kFirstExternal, "its buffer is not external");
    require(size <= range.bytes, "it needs {} bytes, and its buffer has {}", size, range.bytes);
    require(source_.buffers()->Get(number)->section() != fb::Section::Scratch,
            "it lies in the scratch section");
    return {range.offset, size};
  }

  Tensor read(const fb::Tensor& source) const {
    Tensor tensor{.name = text(source.name()),
                  .role = choice<lmc_role>(source.role(), "role"),
                  .dtype = choice<lmc_dtype>(source.dtype(), "dtype"),
                  .shape = size_(items(source.shape())),
                  .count = 1,
                  .fill = choice<Fill>(source.fill(), "fill"),
                  .a = source.a(),
                  .b = source.b(),
                  .buffer = source.buffer()};
    require(plan_.find_tensor(tensor.name) == nullptr, "another tensor has its name");
    require(tensor.shape.size() <= LMC_MAX_RANK, "it has more than {} axes", LMC_MAX_RANK);
    for (const int64_t size : tensor.shape) {
      require(size >= 0, "it has an extent of {}", size);
      tensor.count = multiply({tensor.count, size});
    }
    tensor.range = lasting_range(source.buffer(), multiply({tensor.count, size_of(tensor.dtype)}));
    require(tensor.fill == Fill::kConstant ||
                (tensor.fill == Fill::kSeed ? tensor.dtype == LMC_I64 : is_float(tensor.dtype)),
            "its fill does not suit {}", name_of(tensor.dtype));
    return tensor;
  }

  Binding read(const fb::Binding& source, const Tensor& tensor) {
    const int64_t axes = std::ssize(tensor.shape) - std::ranges::count(tensor.shape, 1);
    const Range strides = lasting_range(source.strides(), multiply({2, axes, sizeof(int64_t)}));
    index(source.stand_in(), buffers_.size(), "buffer");
    return {.strides = {.offset = strides.offset, .buffer = source.strides()},
            .stand_in = source.stand_in(),
            .copy_in = read_launches(source.copy_in()),
            .copy_out = read_launches(source.copy_out())};
  }

  std::vector<Command> read_launches(const Tables<fb::Command>* source) {
    std::vector<Command> commands = read(source);
    for (const Command& command : commands) {
      require(std::holds_alternative<Launch>(command.action), "{} is not a launch", command.label);
    }
    return commands;
  }

  Kernel read(const fb::Kernel& source) const {
    const int64_t blocks = size_(source.blocks());
    require(blocks >= 0, "it has {} blocks", blocks);
    if (plan_.device == DeviceKind::kCuda) {
      require(blocks <= kMaxExtent, "it has {} blocks", blocks);
      extent(source.threads(), "its thread count");
      require(blocks % extent(source.cluster(), "its cluster size") == 0,
              "clusters of {} do not divide its {} blocks", source.cluster(), blocks);
    }
    return {.binary = index(source.binary(), plan_.binaries.size(), "binary"),
            .symbol = text(source.symbol()),
            .blocks = blocks,
            .threads = source.threads(),
            .shared_bytes = source.shared_bytes(),
            .cluster = source.cluster(),
            .co_resident = source.co_resident()};
  }

  CudnnLayer read(const fb::CudnnLayer& source) const {
    const CudnnLayer layer{.cell = choice<StockCell>(source.cell(), "cell"),
                           .dtype = choice<lmc_dtype>(source.dtype(), "dtype"),
                           .steps = extent(source.steps(), "steps"),
                           .batch = extent(source.batch(), "batch"),
                           .inputs = extent(source.inputs(), "inputs"),
                           .hidden = extent(source.hidden(), "hidden"),
                           .training = source.training()};
    require(plan_.device == DeviceKind::kCuda, "the plan is for a CPU");
    require(is_float(layer.dtype), "its type is {}", name_of(layer.dtype));
    return layer;
  }

  Entry read(const fb::Entry& source) {
    for (const auto* tensors : {source.inputs(), source.outputs()}) {
      for (const uint32_t tensor : items(tensors)) index(tensor, plan_.tensors.size(), "tensor");
    }
    const Footprint workspace = place_workspace(source);
    weights_are_constant_ = !source.writes_parameters();
    Entry entry{text(source.name()), read(source.commands()), items(source.inputs()),
                items(source.outputs())};
    weights_are_constant_ = false;
    entry.workspace = workspace;
    entry.writes_parameters = source.writes_parameters();
    for (const fb::InPlace* pair : items(source.in_place())) {
      entry.in_place.emplace_back(index(pair->input(), plan_.tensors.size(), "tensor"),
                                  index(pair->output(), plan_.tensors.size(), "tensor"));
    }
    require(std::ranges::count(plan_.entries, entry.name, &Entry::name) == 0,
            "another entry point has its name");
    return entry;
  }

  std::vector<Command> read(const Tables<fb::Command>* source) {
    std::vector<Command> commands;
    for (const fb::Command* item : items(source)) {
      commands.push_back(
          in_context([&] { return read(*item, commands.size()); }, "{}", text(item->label())));
    }
    return commands;
  }

  Command read(const fb::Command& source, size_t position) {
    const std::vector<uint32_t> after = items(source.after());
    for (const uint32_t earlier : after) {
      require(earlier < position, "it waits for command {}, which is not earlier", earlier);
    }
    index(source.lane(), kMaxLanes, "lane");
    return {text(source.label()), read_action(source), source.lane(), after};
  }

  decltype(Command::action) read_action(const fb::Command& command) {
    if (const auto* launch = command.action_as_Launch()) return read(*launch);
    if (const auto* product = command.action_as_Product()) return read(*product);
    if (const auto* batch = command.action_as_BatchedProduct()) return read(*batch);
    if (const auto* loop = command.action_as_Loop()) return read(*loop);
    if (const auto* forward = command.action_as_CudnnForward()) return read(*forward);
    if (const auto* backward = command.action_as_CudnnBackward()) return read(*backward);
    if (const auto* collective = command.action_as_Collective()) return read(*collective);
    if (const auto* convolution = command.action_as_Convolution()) return read(*convolution);
    throw Error("its action is missing or unknown");
  }

  /// A view through which `count` elements are reached, in every iteration of the enclosing loops.
  View read(const fb::View* table, int64_t count, int64_t element_bytes) const {
    const fb::View& source = present(table, "a view");
    const auto [range, base] = buffer(source.buffer());
    const std::vector<int64_t> strides = size_(items(source.loop_strides()));
    require(strides.size() <= loop_counts_.size(), "a view has {} loop strides inside {} loops",
            strides.size(), loop_counts_.size());
    int64_t first = size_(source.offset());
    int64_t last = add(first, multiply({count, element_bytes}));
    bool aligned = first % element_bytes == 0;
    for (size_t i = 0; i < strides.size(); ++i) {
      int64_t& end = strides[i] < 0 ? first : last;
      end = add(end, multiply({strides[i], std::max<int64_t>(loop_counts_[i] - 1, 0)}));
      aligned &= strides[i] % element_bytes == 0;
    }
    require(first >= 0 && last <= range.bytes,
            "a view reaches bytes {} to {} of buffer {}, which has {}", first, last,
            source.buffer(), range.bytes);
    require(aligned, "a view is not aligned to its {}-byte elements", element_bytes);
    return {range.offset + size_(source.offset()), strides, source.buffer(), base};
  }

  /// Only the kernel knows how far it reads, so an argument is checked to start in its buffer.
  Launch read(const fb::Launch& source) const {
    Launch launch{index(source.kernel(), plan_.kernels.size(), "kernel"), source.starts_early()};
    for (const fb::View* view : items(source.arguments())) {
      launch.arguments.push_back(read(view, /*count=*/0, /*element_bytes=*/1));
    }
    for (const int64_t value : dimensions_)
      launch.arguments.push_back({.offset = value, .base = kZero});
    for (const fb::Launch* variant : items(source.variants())) {
      launch.variants.push_back(read(*variant));
    }
    launch.row_alignment = source.row_alignment();
    launch.blocks = plan_.kernels[launch.kernel].blocks;
    return launch;
  }

  Matrix read_matrix(const fb::Matrix* table, int64_t rows, int64_t columns) const {
    const fb::Matrix& source = present(table, "a matrix");
    if (source.transposed()) std::swap(rows, columns);
    const auto dtype = choice<lmc_dtype>(source.dtype(), "dtype");
    // The pitch of a single row is never used, yet libraries check it.
    const int64_t pitch =
        rows == 1 ? std::max(size_(source.pitch()), columns) : size_(source.pitch());
    require(pitch >= columns, "rows of {} elements lie {} apart", columns, pitch);
    const int64_t count = add(multiply({rows - 1, extent(pitch, "a pitch")}), columns);
    return {read(source.view(), count, size_of(dtype)),
            dtype,
            rows,
            columns,
            pitch,
            source.transposed()};
  }

  Product read(const fb::Product& source) const {
    const int64_t m = extent(size_(source.m()), "m");
    const int64_t n = extent(size_(source.n()), "n");
    const int64_t k = extent(size_(source.k()), "k");
    const Matrix a = read_matrix(source.a(), m, k);
    const Matrix b = read_matrix(source.b(), k, n);
    const int64_t parts = extent(source.parts(), "the number of parts");
    require(k % parts == 0, "k is {}, which has no {} equal parts", k, parts);
    require(parts == 1 || plan_.device == DeviceKind::kCuda, "only a GPU takes a product in parts");
    const Matrix c = read_matrix(source.c(), m, multiply({parts, n}));
    require(!c.transposed, "its result is transposed");
    require(is_float(a.dtype) && b.dtype == a.dtype &&
                (c.dtype == a.dtype || (is_short_float(a.dtype) && c.dtype == LMC_F32)),
            "there is no product of {} and {} that gives {}", name_of(a.dtype), name_of(b.dtype),
            name_of(c.dtype));
    require(!source.quantized() ||
                (plan_.device == DeviceKind::kCpu && a.dtype == LMC_F32 && k <= kMaxQuantizedDepth),
            "only an f32 product on a CPU, with k up to {}, can be quantised", kMaxQuantizedDepth);
    Product product{m,
                    n,
                    k,
                    a,
                    b,
                    c,
                    source.b_is_invariant() && !loop_counts_.empty(),
                    source.algorithm(),
                    source.quantized()};
    product.parts = parts;
    if (source.epilogue() != nullptr) product.epilogue = read(*source.epilogue(), n);
    product.b_is_constant =
        weights_are_constant_ && b.view.loop_strides.empty() && b.view.base == kWeights;
    return product;
  }

  Product read(const fb::BatchedProduct& source) const {
    const fb::Product& first = present(source.first(), "the first product of a batch");
    Product product = read(first);
    require(!product.epilogue && !product.is_quantized && product.parts == 1,
            "a batch of products has an epilogue or parts, or is quantised");
    product.batch = extent(size_(source.count()), "the number of products");
    const auto spread = [&](Matrix& matrix, const fb::Matrix* table, int64_t stride) {
      require(stride >= 0, "the matrices of a batch lie {} apart", stride);
      matrix.batch_stride = stride;
      const int64_t count = add(multiply({product.batch - 1, stride}), span_of(matrix));
      read(table->view(), count, size_of(matrix.dtype));
    };
    spread(product.a, first.a(), size_(source.a_stride()));
    spread(product.b, first.b(), size_(source.b_stride()));
    spread(product.c, first.c(), size_(source.c_stride()));
    require(product.c.batch_stride >= span_of(product.c), "the results of a batch overlap");
    return product;
  }

  Epilogue read(const fb::Epilogue& source, int64_t columns) const {
    require(plan_.device == DeviceKind::kCpu, "it has an epilogue, and the plan is not for a CPU");
    require(columns % extent(source.segments(), "its segment count") == 0,
            "{} segments do not divide its {} columns", source.segments(), columns);
    return {read(present(source.launch(), "its epilogue's launch")), source.segments(),
            source.writes_a()};
  }

  Loop read(const fb::Loop& source) {
    const int64_t count = size_(source.count());
    require(count >= 0, "it runs {} times", count);
    require(loop_counts_.size() < kMaxLoopDepth, "loops nest more than {} deep", kMaxLoopDepth);
    loop_counts_.push_back(count);
    Loop loop{count, read(source.body())};
    loop_counts_.pop_back();
    return loop;
  }

  Collective read(const fb::Collective& source) const {
    require(plan_.shard.has_value(), "the plan is not for a rank");
    require(loop_counts_.empty(), "it lies in a loop");
    Collective collective{choice<Exchange>(source.exchange(), "exchange")};
    const bool is_sum = collective.exchange == Exchange::kSum;
    for (const fb::Transfer* table : items(source.transfers())) {
      const auto dtype = choice<lmc_dtype>(table->dtype(), "dtype");
      const int64_t count = table->count();
      require(count >= 0, "it sends {} elements", count);
      const int64_t received = multiply({count, is_sum ? 1 : plan_.shard->ranks});
      const Transfer transfer{read(table->source(), count, size_of(dtype)),
                              read(table->target(), received, size_of(dtype)), dtype, count};
      require(!is_sum || (dtype != LMC_BOOL && !is_short_float(dtype)), "it sums {}",
              name_of(dtype));
      require(!is_sum || transfer.source.offset == transfer.target.offset, "a sum is not in place");
      collective.transfers.push_back(transfer);
    }
    return collective;
  }

  Convolution read(const fb::Convolution& source) const {
    require(plan_.device == DeviceKind::kCuda, "only a GPU takes a convolution");
    const size_t axes = items(source.strides()).size();
    require(axes == 1 || axes == 2, "it has {} spatial axes", axes);
    const auto pair_of = [&](const flatbuffers::Vector<int64_t>* given, int least) {
      ConvolutionForm::Pair pair{least, least};
      require(items(given).size() == axes, "it lacks a number for each spatial axis");
      for (size_t i = 2 - axes; const int64_t number : items(given)) {
        require(number >= least && number <= kMaxExtent,
                "it has a stride, dilation or padding of {}", number);
        pair[i++] = static_cast<int>(number);
      }
      return pair;
    };
    ConvolutionForm form{.gives = choice<ConvolutionPart>(source.gives(), "part"),
                         .dtype = choice<lmc_dtype>(source.dtype(), "dtype"),
                         .strides = pair_of(source.strides(), 1),
                         .dilations = pair_of(source.dilations(), 1),
                         .padding = pair_of(source.padding(), 0)};
    require(is_float(form.dtype) && form.dtype != LMC_F64, "it is of {}", name_of(form.dtype));
    const auto view_of = [&](const fb::DenseTensor* table, ConvolutionForm::Shape& shape) {
      std::vector<int64_t> extents = size_(items(present(table, "a tensor").shape()));
      require(extents.size() == axes + 2, "a tensor has {} axes", extents.size());
      if (axes == 1) extents.insert(extents.begin() + 1, 1);
      for (size_t i = 0; i < shape.size(); ++i)
        shape[i] = static_cast<int>(extent(extents[i], "an extent"));
      return read(table->view(), multiply({shape[0], shape[1], shape[2], shape[3]}),
                  size_of(form.dtype));
    };
    // cuDNN checks that the shapes fit each other.
    const View input = view_of(source.input(), form.input);
    const View weight = view_of(source.weight(), form.weight);
    const View output = view_of(source.output(), form.output);
    return {form, input, weight, output};
  }

  View read_sequence(const fb::View* view, const CudnnLayer& layer, int64_t width) const {
    return read(view, multiply({layer.steps, layer.batch, width}), size_of(layer.dtype));
  }

  /// One view for each of `widths`, of `rows` rows.
  std::vector<View> read_group(const Tables<fb::View>* source, const CudnnLayer& layer,
                               int64_t rows, const std::vector<int64_t>& widths) const {
    const std::vector<const fb::View*> tables = items(source);
    require(tables.size() == widths.size(), "it has {} states or weights where the cell has {}",
            tables.size(), widths.size());
    std::vector<View> views;
    for (size_t i = 0; i < tables.size(); ++i) {
      views.push_back(read(tables[i], multiply({rows, widths[i]}), size_of(layer.dtype)));
    }
    return views;
  }

  std::vector<View> read_states(const Tables<fb::View>* source, const CudnnLayer& layer) const {
    const size_t count = layer.cell == StockCell::kLstm ? 2 : 1;
    return read_group(source, layer, layer.batch, std::vector(count, layer.hidden));
  }

  std::vector<View> read_weights(const Tables<fb::View>* source, const CudnnLayer& layer) const {
    return read_group(source, layer, layer.gates() * layer.hidden,
                      {layer.inputs, layer.hidden, 1, 1});
  }

  const CudnnLayer& cudnn_layer(uint32_t number) const {
    return plan_.cudnn_layers[index(number, plan_.cudnn_layers.size(), "cuDNN layer")];
  }

  CudnnForward read(const fb::CudnnForward& source) const {
    const CudnnLayer& layer = cudnn_layer(source.layer());
    return {.layer = source.layer(),
            .x = read_sequence(source.x(), layer, layer.inputs),
            .initial = read_states(source.initial(), layer),
            .weights = read_weights(source.weights(), layer),
            .y = read_sequence(source.y(), layer, layer.hidden),
            .final = read_states(source.final(), layer)};
  }

  CudnnBackward read(const fb::CudnnBackward& source) const {
    const CudnnLayer& layer = cudnn_layer(source.layer());
    require(layer.training, "its layer is not for training");
    return {.layer = source.layer(),
            .x = read_sequence(source.x(), layer, layer.inputs),
            .initial = read_states(source.initial(), layer),
            .y = read_sequence(source.y(), layer, layer.hidden),
            .dy = read_sequence(source.dy(), layer, layer.hidden),
            .dfinal = read_states(source.dfinal(), layer),
            .dx = read_sequence(source.dx(), layer, layer.inputs),
            .dinitial = read_states(source.dinitial(), layer),
            .dweights = read_weights(source.dweights(), layer)};
  }

  const fb::Plan& source_;
  Plan& plan_;
  std::vector<int64_t> dimensions_;
  Sizes size_{{}, {}};
  std::vector<Buffer> buffers_;
  bool weights_are_constant_ = false;  // in the commands that are being read
  std::vector<int64_t> loop_counts_;   ///< of the loops around the command being read
};

}  // namespace

Plan read_plan(std::string file, std::string name) {
  Plan plan{.name = std::move(name), .file = std::make_unique<const std::string>(std::move(file))};
  const Envelope parts = unseal(*plan.file, FileKind::kPlan, plan.name);
  plan.flatbuffer = parts.flatbuffer;
  plan.weights = parts.weights;
  plan.vocabulary = parts.vocabulary;
  const auto* root = verified_root<fb::Plan>(parts.flatbuffer);
  require(root != nullptr, "{} is not a valid plan: its FlatBuffer is malformed", plan.name);
  check_format_version(root->format_version(), plan.name);
  in_context([&] { PlanReader(*root, parts.flatbuffer.size(), plan).read(); },
             "{} is not a valid plan", plan.name);
  return plan;
}

Plan read_plan_at(const Plan& plan, std::span<const int64_t> dimensions) {
  Plan sized{.name = plan.name};
  PlanReader(*fb::GetPlan(plan.flatbuffer.data()), plan.flatbuffer.size(), sized).read(dimensions);
  return sized;
}

}  // namespace lmc::runtime
