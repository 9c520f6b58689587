#include "compiler/plan/write_plan.h"

#include <algorithm>
#include <set>

#include "compiler/ops/cudnn_convolution.h"
#include "compiler/plan/size_table.h"
#include "schema/envelope.h"
#include "schema/plan_generated.h"

namespace lmc {
namespace {

// The compiler's enumerations list their members in the schema's order.
template <class To, class From>
To as(From member) {
  return static_cast<To>(member);
}

template <class Table>
Table& append(std::vector<std::unique_ptr<Table>>& tables) {
  return *tables.emplace_back(std::make_unique<Table>());
}

std::unique_ptr<plan::ViewT> view_of(const Address& address, SizeTable& size_of) {
  auto view = std::make_unique<plan::ViewT>();
  view->buffer = address.buffer;
  view->offset = size_of(address.offset);
  view->loop_strides = size_of(address.loop_strides);
  return view;
}

std::unique_ptr<plan::MatrixT> matrix_of(const Matrix& source, SizeTable& size_of) {
  auto matrix = std::make_unique<plan::MatrixT>();
  matrix->view = view_of(source.start, size_of);
  matrix->dtype = as<plan::DType>(source.dtype);
  matrix->pitch = size_of(source.pitch);
  matrix->transposed = source.transposed;
  return matrix;
}

std::unique_ptr<plan::LayoutT> layout_of(const Layout& source) {
  auto layout = std::make_unique<plan::LayoutT>();
  layout->cleared = source.cleared;
  for (const auto& [buffer, above] : source.placements) {
    plan::PlacementT& placement = append(layout->placements);
    placement.buffer = buffer;
    placement.above = above;
  }
  return layout;
}

/// Hands out a node's operands or results in order.
class ViewQueue {
 public:
  ViewQueue(const std::vector<View>& views, SizeTable& size_of)
      : views_(views), size_of_(size_of) {}

  std::unique_ptr<plan::ViewT> take() { return view_of(views_.at(next_++).start(), size_of_); }

  std::vector<std::unique_ptr<plan::ViewT>> take(size_t count) {
    std::vector<std::unique_ptr<plan::ViewT>> taken(count);
    for (auto& view : taken) view = take();
    return taken;
  }

 private:
  const std::vector<View>& views_;
  SizeTable& size_of_;
  size_t next_ = 0;
};

class PlanWriter {
 public:
  explicit PlanWriter(const PlanContents& contents)
      : contents_(contents), size_of_(contents.options.bounds.size()) {}

  std::string write() {
    write_header();
    write_memory();
    write_code();
    for (const Entry& entry : contents_.program.entries) write_entry(entry);
    if (contents_.options.target.is_cuda()) {
      plan_.libraries = {"cuda"};
      plan_.libraries.insert(plan_.libraries.end(), libraries_.begin(), libraries_.end());
    }
    plan_.formulas = size_of_.formulas();
    flatbuffers::FlatBufferBuilder builder;
    plan::FinishPlanBuffer(builder, plan::Plan::Pack(builder, &plan_));
    return {builder.GetBufferPointer(), builder.GetBufferPointer() + builder.GetSize()};
  }

 private:
  using Commands = std::vector<std::unique_ptr<plan::CommandT>>;

  void write_header() {
    const CompileOptions& options = contents_.options;
    plan_.format_version = kFormatVersion;
    plan_.target = std::make_unique<plan::TargetT>();
    plan_.target->device = as<plan::Device>(options.target.device);
    plan_.target->architecture = options.target.architecture_for(options.precision);
    plan_.target->precision = as<plan::Precision>(options.precision);
    if (options.shard) {
      plan_.rank = options.shard->rank;
      plan_.ranks = options.shard->ranks;
    }
    for (const auto& dimension : contents_.module.dimensions) {
      plan::DimensionT& out = append(plan_.dimensions);
      std::tie(out.name, out.extent) = dimension;
    }
    for (const auto& bound : options.bounds) plan_.bounded.push_back(bound.first);
    for (const auto& property : contents_.module.properties) {
      plan::PropertyT& out = append(plan_.properties);
      std::tie(out.key, out.value) = property;
    }
    plan_.model.assign(contents_.model.begin(), contents_.model.end());
  }

  void write_memory() {
    const Memory& memory = contents_.program.memory;
    plan_.section_bytes.assign(contents_.arena.begin(), contents_.arena.end());
    for (const Buffer& buffer : memory.buffers) {
      plan_.buffers.emplace_back(buffer.offset, size_of_(buffer.size),
                                 as<plan::Section>(buffer.section));
    }
    if (contents_.layouts) plan_.saved = layout_of(contents_.layouts->saved);
    plan_.fault_buffer = Memory::kFaultBuffer;
    plan_.faults = memory.faults;
    for (const Tensor& tensor : contents_.program.tensors) {
      plan::TensorT& out = append(plan_.tensors);
      out.name = tensor.name;
      out.role = as<plan::Role>(tensor.role);
      out.dtype = as<plan::DType>(tensor.type.dtype);
      out.shape = size_of_(tensor.type.shape);
      out.buffer = tensor.buffer;
      out.fill = as<plan::Fill>(tensor.fill.kind);
      out.a = tensor.fill.a;
      out.b = tensor.fill.b;
      if (tensor.binding) out.binding = binding_of(*tensor.binding);
      if (out.fill == plan::Fill::Uniform || out.fill == plan::Fill::Normal)
        libraries_.insert("curand");
    }
  }

  std::unique_ptr<plan::BindingT> binding_of(const Tensor::Binding& binding) {
    auto out = std::make_unique<plan::BindingT>();
    out->strides = binding.strides;
    out->stand_in = binding.stand_in;
    out->copy_in = commands_of(binding.copy_in);
    out->copy_out = commands_of(binding.copy_out);
    return out;
  }

  void write_code() {
    for (const Code::Unit& unit : contents_.code.units) {
      append(plan_.binaries).code.assign(unit.binary.code.begin(), unit.binary.code.end());
    }
    for (const auto& [symbol, unit, source] : contents_.code.kernels) {
      plan::KernelT& out = append(plan_.kernels);
      out.binary = unit;
      out.symbol = symbol;
      out.blocks = size_of_(source.blocks);
      out.threads = source.threads;
      out.shared_bytes = source.shared_bytes;
      out.cluster = source.cluster;
      out.co_resident = source.co_resident;
    }
  }

  void write_entry(const Entry& entry) {
    if (entry.name == kRefreshFunction) {
      plan_.refresh = commands_of(entry.commands);
      return;
    }
    plan::EntryT& out = append(plan_.entries);
    out.name = entry.name;
    if (contents_.layouts)
      out.workspace = layout_of(contents_.layouts->workspaces.at(plan_.entries.size() - 1));
    out.inputs = entry.inputs;
    out.outputs = entry.outputs;
    for (const auto& [input, output] : entry.in_place) out.in_place.emplace_back(input, output);
    out.commands = commands_of(entry.commands);
    for (const Tensor& tensor : contents_.program.tensors) {
      const auto writes_it = [&](const Command& command) {
        return command.writes.contains(tensor.buffer);
      };
      out.writes_parameters |=
          tensor.role == Tensor::Role::kParameter && std::ranges::any_of(entry.commands, writes_it);
    }
  }

  Commands commands_of(const std::vector<Command>& commands) {
    Commands all;
    for (const Command& command : commands) {
      plan::CommandT& out = append(all);
      out.label = command.label;
      out.lane = command.lane;
      out.after.assign(command.after.begin(), command.after.end());
      if (const auto* product = std::get_if<Product>(&command.action)) {
        product->batch != 1 ? out.action.Set(batch_of(*product, command))
                            : out.action.Set(product_of(*product, command));
      } else if (const auto* loop = std::get_if<Loop>(&command.action)) {
        out.action.Set(plan::LoopT());
        out.action.AsLoop()->count = size_of_(loop->count);
        out.action.AsLoop()->body = commands_of(loop->body);
      } else if (const auto* call = std::get_if<CudnnCall>(&command.action)) {
        call->is_gradient ? out.action.Set(backward_of(*call)) : out.action.Set(forward_of(*call));
      } else if (const auto* convolution = std::get_if<Convolution>(&command.action)) {
        out.action.Set(convolution_of(*convolution));
      } else if (const auto* collective = std::get_if<Collective>(&command.action)) {
        out.action.Set(collective_of(*collective));
      } else {
        out.action.Set(launch_of(command));
      }
    }
    return all;
  }

  plan::LaunchT launch_of(const Command& command) {
    const Code::Call& call = contents_.code.calls.at(&command);
    plan::LaunchT launch;
    launch.starts_early = command.starts_early;
    launch.kernel = call.kernel;
    for (const Address& argument : call.arguments)
      launch.arguments.push_back(view_of(argument, size_of_));
    launch.row_alignment = command.row_alignment;
    for (const Command& variant : command.variants) append(launch.variants) = launch_of(variant);
    return launch;
  }

  plan::BatchedProductT batch_of(const Product& product, const Command& command) {
    plan::BatchedProductT out;
    out.first = std::make_unique<plan::ProductT>(product_of(product, command));
    out.count = size_of_(product.batch);
    out.a_stride = size_of_(product.a.batch_stride);
    out.b_stride = size_of_(product.b.batch_stride);
    out.c_stride = size_of_(product.c.batch_stride);
    return out;
  }

  plan::ProductT product_of(const Product& product, const Command& command) {
    libraries_.insert("cublas");
    plan::ProductT out;
    out.m = size_of_(product.m);
    out.n = size_of_(product.n);
    out.k = size_of_(product.k);
    out.a = matrix_of(product.a, size_of_);
    out.b = matrix_of(product.b, size_of_);
    out.c = matrix_of(product.c, size_of_);
    out.b_is_invariant = product.b_is_invariant;
    out.parts = product.parts;
    out.algorithm = contents_.options.rank(command.knob);
    out.quantized = product.is_quantized;
    if (product.epilogue) {
      out.epilogue = std::make_unique<plan::EpilogueT>();
      out.epilogue->launch = std::make_unique<plan::LaunchT>(launch_of(command));
      out.epilogue->segments = product.epilogue->segments;
      out.epilogue->writes_a = product.epilogue->writes_a;
    }
    return out;
  }

  plan::CollectiveT collective_of(const Collective& collective) {
    libraries_.insert("nccl");
    plan::CollectiveT out;
    out.exchange = collective.is_sum ? plan::Exchange::Sum : plan::Exchange::Gather;
    for (size_t i = 0; i < collective.sources.size(); ++i) {
      const View& source = collective.sources[i];
      plan::TransferT& transfer = append(out.transfers);
      transfer.source = view_of(source.start(), size_of_);
      transfer.target = view_of(collective.targets[i].start(), size_of_);
      transfer.dtype = as<plan::DType>(source.dtype);
      transfer.count = product(source.extents).extent();
    }
    return out;
  }

  plan::ConvolutionT convolution_of(const Convolution& convolution) {
    libraries_.insert("cudnn");
    const Node& node = *convolution.node;
    const auto tensor_of = [&](const View& view) {
      auto tensor = std::make_unique<plan::DenseTensorT>();
      tensor->view = view_of(view.start(), size_of_);
      for (const Dim& extent : view.extents) tensor->shape.push_back(size_of_(extent));
      return tensor;
    };
    plan::ConvolutionT out;
    out.gives = as<plan::ConvolutionPart>(part_given_by(node));
    out.dtype = as<plan::DType>(convolution.input.dtype);
    out.input = tensor_of(convolution.input);
    out.weight = tensor_of(convolution.weight);
    out.output = tensor_of(convolution.output);
    out.strides = node.axes("strides");
    out.dilations = node.axes("dilations");
    out.padding = node.axes("padding");
    return out;
  }

  // The order of operands and results is that of ops/cudnn_layer.h.
  static constexpr size_t kCudnnWeights = 4;
  static size_t state_count(const CudnnCall& call) { return call.layer->results().size() - 1; }

  plan::CudnnForwardT forward_of(const CudnnCall& call) {
    libraries_.insert("cudnn");
    plan::CudnnForwardT out;
    out.layer = layers_[call.layer] = plan_.cudnn_layers.size();
    plan::CudnnLayerT& layer = append(plan_.cudnn_layers);
    const View& x = call.operands[0];
    layer.cell = call.layer->text("cell") == "lstm" ? plan::StockCell::Lstm : plan::StockCell::Gru;
    layer.dtype = as<plan::DType>(x.dtype);
    layer.steps = x.extents[0].extent();
    layer.batch = x.extents[1].extent();
    layer.inputs = x.extents[2].extent();
    layer.hidden = call.results[0].extents[2].extent();

    ViewQueue operands(call.operands, size_of_);
    out.x = operands.take();
    out.initial = operands.take(state_count(call));
    out.weights = operands.take(kCudnnWeights);
    ViewQueue results(call.results, size_of_);
    out.y = results.take();
    out.final = results.take(state_count(call));
    return out;
  }

  plan::CudnnBackwardT backward_of(const CudnnCall& call) {
    plan::CudnnBackwardT out;
    out.layer = layers_.at(call.layer);
    plan_.cudnn_layers[out.layer]->training = true;
    ViewQueue operands(call.operands, size_of_);
    out.x = operands.take();
    out.initial = operands.take(state_count(call));
    out.y = operands.take();
    out.dy = operands.take();
    out.dfinal = operands.take(state_count(call));
    ViewQueue results(call.results, size_of_);
    out.dx = results.take();
    out.dinitial = results.take(state_count(call));
    out.dweights = results.take(kCudnnWeights);
    return out;
  }

  const PlanContents& contents_;
  SizeTable size_of_;
  plan::PlanT plan_;
  std::set<std::string> libraries_;
  std::map<const Node*, uint32_t> layers_;
};

}  // namespace

std::string write_plan(const PlanContents& contents) { return PlanWriter(contents).write(); }

}  // namespace lmc
