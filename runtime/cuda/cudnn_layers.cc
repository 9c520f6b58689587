#include "runtime/cuda/cudnn_layers.h"

#include <array>
#include <map>
#include <vector>

#include "runtime/core/dtype.h"
#include "runtime/cuda/cudnn_library.h"

namespace lmc::runtime::cuda {

namespace {

Owned<cudnnDropoutDescriptor_t> describe_no_dropout(cudnnHandle_t handle) {
  auto dropout =
      create(cudnn().cudnnCreateDropoutDescriptor, cudnn().cudnnDestroyDropoutDescriptor);
  cudnn().cudnnSetDropoutDescriptor(dropout.get(), handle, 0, nullptr, 0, 0);
  return dropout;
}

Owned<cudnnRNNDescriptor_t> describe_rnn(const CudnnLayer& layer, Precision precision,
                                         cudnnDropoutDescriptor_t dropout) {
  auto rnn = create(cudnn().cudnnCreateRNNDescriptor, cudnn().cudnnDestroyRNNDescriptor);
  cudnn().cudnnSetRNNDescriptor_v8(
      rnn.get(), CUDNN_RNN_ALGO_STANDARD, layer.cell == StockCell::kLstm ? CUDNN_LSTM : CUDNN_GRU,
      CUDNN_RNN_DOUBLE_BIAS, CUDNN_UNIDIRECTIONAL, CUDNN_LINEAR_INPUT, data_type(layer.dtype),
      layer.dtype == LMC_F64 ? CUDNN_DATA_DOUBLE : CUDNN_DATA_FLOAT,
      math_type(layer.dtype, precision), layer.inputs, layer.hidden, /*projSize=*/layer.hidden,
      /*numLayers=*/1, dropout, CUDNN_RNN_PADDED_IO_ENABLED);
  return rnn;
}

Owned<cudnnRNNDataDescriptor_t> describe_sequence(const CudnnLayer& layer, int64_t width) {
  auto data = create(cudnn().cudnnCreateRNNDataDescriptor, cudnn().cudnnDestroyRNNDataDescriptor);
  const std::vector<int> lengths(layer.batch, static_cast<int>(layer.steps));
  cudnn().cudnnSetRNNDataDescriptor(data.get(), data_type(layer.dtype),
                                    CUDNN_RNN_DATA_LAYOUT_SEQ_MAJOR_UNPACKED, layer.steps,
                                    layer.batch, width, lengths.data(), /*paddingFill=*/nullptr);
  return data;
}

Owned<cudnnTensorDescriptor_t> describe_state(const CudnnLayer& layer) {
  auto state = new_tensor_descriptor();
  const std::array shape{1, static_cast<int>(layer.batch), static_cast<int>(layer.hidden)};
  const std::array strides{static_cast<int>(layer.batch * layer.hidden), shape[2], 1};
  cudnn().cudnnSetTensorNdDescriptor(state.get(), data_type(layer.dtype), shape.size(),
                                     shape.data(), strides.data());
  return state;
}

/// Bytes that lie in a row both in one of the four weight tensors and in cuDNN's weight space.
struct Piece {
  size_t tensor;
  int64_t tensor_offset;
  int64_t space_offset;
  int64_t bytes;
};

/// cuDNN numbers the gates in PyTorch's order: those of the input, then those of the state.
std::vector<Piece> locate_weights(cudnnHandle_t handle, cudnnRNNDescriptor_t rnn,
                                  const CudnnLayer& layer, const DeviceMemory& space) {
  const std::array<int64_t, 4> widths{layer.inputs, layer.hidden, 1, 1};
  const auto matrix_shape = new_tensor_descriptor();
  const auto bias_shape = new_tensor_descriptor();
  std::vector<Piece> pieces;
  for (size_t tensor = 0; tensor < widths.size(); ++tensor) {
    const int64_t bytes = layer.hidden * widths[tensor] * size_of(layer.dtype);
    for (int gate = 0; gate < layer.gates(); ++gate) {
      void* matrix = nullptr;
      void* bias = nullptr;
      cudnn().cudnnGetRNNWeightParams(handle, rnn, /*pseudoLayer=*/0, space.size(), space.pointer(),
                                      tensor % 2 * layer.gates() + gate, matrix_shape.get(),
                                      &matrix, bias_shape.get(), &bias);
      const void* place = tensor < 2 ? matrix : bias;
      if (place == nullptr) throw InternalError("cuDNN has no place for a gate's weights");
      const int64_t offset = reinterpret_cast<CUdeviceptr>(place) - space.address();
      if (gate > 0 && pieces.back().space_offset + pieces.back().bytes == offset) {
        pieces.back().bytes += bytes;
      } else {
        pieces.push_back({tensor, gate * bytes, offset, bytes});
      }
    }
  }
  return pieces;
}

/// The cell state among h and c, which a GRU lacks.
void* cell_state(const std::vector<View>& states, const Site& site) {
  return states.size() > 1 ? site.pointer(states[1]) : nullptr;
}

/// cuDNN takes the sequences' lengths from the data descriptors, so no call passes them again.
class Layer {
 public:
  Layer(cudnnHandle_t handle, const CudnnLayer& layer, Precision precision, CUstream stream)
      : mode_(layer.training ? CUDNN_FWD_MODE_TRAINING : CUDNN_FWD_MODE_INFERENCE),
        dropout_(describe_no_dropout(handle)),
        rnn_(describe_rnn(layer, precision, dropout_.get())),
        x_(describe_sequence(layer, layer.inputs)),
        y_(describe_sequence(layer, layer.hidden)),
        state_(describe_state(layer)) {
    size_t weight_bytes = 0;
    size_t work_bytes = 0;
    size_t reserve_bytes = 0;
    cudnn().cudnnGetRNNWeightSpaceSize(handle, rnn_.get(), &weight_bytes);
    cudnn().cudnnGetRNNTempSpaceSizes(handle, rnn_.get(), mode_, x_.get(), &work_bytes,
                                      &reserve_bytes);
    weights_ = {weight_bytes, "cuDNN's weights"};
    gradients_ = {layer.training ? weight_bytes : 0, "cuDNN's gradients"};
    work_ = {work_bytes, "cuDNN's workspace"};
    reserve_ = {layer.training ? reserve_bytes : 0, "cuDNN's reserve space"};
    pieces_ = locate_weights(handle, rnn_.get(), layer, weights_);
    driver().cuMemsetD8Async(weights_.address(), 0, weights_.size(), stream);
  }

  void enqueue(cudnnHandle_t handle, const CudnnForward& call, const Site& site) const {
    for (const Piece& piece : pieces_) {
      driver().cuMemcpyDtoDAsync(weights_.address() + piece.space_offset,
                                 site.address(call.weights[piece.tensor]) + piece.tensor_offset,
                                 piece.bytes, site.stream);
    }
    cudnn().cudnnRNNForward(handle, rnn_.get(), mode_, nullptr, x_.get(), site.pointer(call.x),
                            y_.get(), site.pointer(call.y), state_.get(),
                            site.pointer(call.initial[0]), site.pointer(call.final[0]),
                            state_.get(), cell_state(call.initial, site),
                            cell_state(call.final, site), weights_.size(), weights_.pointer(),
                            work_.size(), work_.pointer(), reserve_.size(), reserve_.pointer());
  }

  void enqueue(cudnnHandle_t handle, const CudnnBackward& call, const Site& site) const {
    cudnn().cudnnRNNBackwardData_v8(
        handle, rnn_.get(), nullptr, y_.get(), site.pointer(call.y), site.pointer(call.dy),
        x_.get(), site.pointer(call.dx), state_.get(), site.pointer(call.initial[0]),
        site.pointer(call.dfinal[0]), site.pointer(call.dinitial[0]), state_.get(),
        cell_state(call.initial, site), cell_state(call.dfinal, site),
        cell_state(call.dinitial, site), weights_.size(), weights_.pointer(), work_.size(),
        work_.pointer(), reserve_.size(), reserve_.pointer());
    driver().cuMemsetD8Async(gradients_.address(), 0, gradients_.size(), site.stream);
    cudnn().cudnnRNNBackwardWeights_v8(
        handle, rnn_.get(), CUDNN_WGRAD_MODE_ADD, nullptr, x_.get(), site.pointer(call.x),
        state_.get(), site.pointer(call.initial[0]), y_.get(), site.pointer(call.y),
        gradients_.size(), gradients_.pointer(), work_.size(), work_.pointer(), reserve_.size(),
        reserve_.pointer());
    for (const Piece& piece : pieces_) {
      driver().cuMemcpyDtoDAsync(site.address(call.dweights[piece.tensor]) + piece.tensor_offset,
                                 gradients_.address() + piece.space_offset, piece.bytes,
                                 site.stream);
    }
  }

 private:
  cudnnForwardMode_t mode_;
  Owned<cudnnDropoutDescriptor_t> dropout_;
  Owned<cudnnRNNDescriptor_t> rnn_;
  Owned<cudnnRNNDataDescriptor_t> x_;
  Owned<cudnnRNNDataDescriptor_t> y_;
  Owned<cudnnTensorDescriptor_t> state_;
  DeviceMemory weights_;
  DeviceMemory gradients_;
  DeviceMemory work_;
  DeviceMemory reserve_;
  std::vector<Piece> pieces_;
};

class LoadedLayers final : public CudnnLayers {
 public:
  explicit LoadedLayers(const Plan& plan) : plan_(plan) {}

  void enqueue(const CudnnForward& forward, const Site& site) override { route(forward, site); }
  void enqueue(const CudnnBackward& backward, const Site& site) override { route(backward, site); }

 private:
  template <class Call>
  void route(const Call& call, const Site& site) {
    cudnnHandle_t handle = handles_.at(site);
    const CudnnLayer& layer = plan_.cudnn_layers[call.layer];
    layers_.try_emplace(call.layer, handle, layer, plan_.precision, site.stream)
        .first->second.enqueue(handle, call, site);
  }

  const Plan& plan_;
  CudnnHandles handles_;
  std::map<size_t, Layer> layers_;
};

}  // namespace

std::unique_ptr<CudnnLayers> load_cudnn(const Plan& plan, std::string_view needed_by) {
  cudnn(needed_by);
  return std::make_unique<LoadedLayers>(plan);
}

}  // namespace lmc::runtime::cuda
