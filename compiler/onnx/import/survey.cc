#include "compiler/onnx/import/survey.h"

#include <algorithm>
#include <map>
#include <set>

#include "compiler/analysis/verify.h"
#include "compiler/ir/names.h"
#include "compiler/onnx/element_types.h"
#include "compiler/onnx/import/operators/operators.h"
#include "support/error.h"

namespace lmc::onnx {
namespace {

constexpr int kMaxOperands = 4096;

/// An attribute that some operators read. No choices means any value.
struct Accepted {
  std::string_view operators;
  std::string_view attributes;
  std::string_view choices = {};
};

/// Each list is separated by spaces.
constexpr Accepted kAccepted[] = {
    {"LSTM GRU RNN",
     "activations activation_alpha activation_beta clip direction hidden_size layout"},
    {"LSTM", "input_forget"},
    {"GRU", "linear_before_reset"},
    {"Scan", "body num_scan_inputs scan_input_axes scan_input_directions"},
    {"Scan", "scan_output_axes scan_output_directions"},
    {"Loop", "body"},
    {"If", "then_branch else_branch"},
    {"Gemm", "alpha beta transA transB"},
    {"Einsum", "equation"},
    {"Conv ConvTranspose MaxPool AveragePool", "auto_pad dilations kernel_shape pads strides"},
    {"Conv ConvTranspose", "group"},
    {"ConvTranspose", "output_padding output_shape"},
    {"MaxPool AveragePool", "ceil_mode"},
    {"MaxPool", "storage_order"},
    {"AveragePool", "count_include_pad"},
    {"Clip", "min max"},
    {"Mod", "fmod"},
    {"LeakyRelu ThresholdedRelu Elu HardSigmoid", "alpha"},
    {"HardSigmoid", "beta"},
    {"Gelu", "approximate"},
    {"ReduceSum ReduceMean ReduceMax ReduceMin ReduceL2 ReduceLogSumExp ReduceProd",
     "axes keepdims noop_with_empty_axes"},
    {"ArgMax", "axis keepdims"},
    {"ArgMax", "select_last_index", "0"},
    {"CumSum", "exclusive reverse"},
    {"TopK", "axis k largest sorted"},
    {"Softmax LogSoftmax LayerNormalization", "axis"},
    {"LayerNormalization BatchNormalization InstanceNormalization", "epsilon"},
    {"LayerNormalization Range", "stash_type"},
    {"BatchNormalization", "momentum"},
    {"BatchNormalization", "training_mode", "0"},
    {"Reshape", "allowzero"},
    {"Flatten Concat Split Gather GatherElements ScatterElements", "axis"},
    {"Squeeze Unsqueeze Slice Resize", "axes"},
    {"Transpose", "perm"},
    {"Pad", "pads value"},
    {"Pad", "mode", "constant edge reflect wrap"},
    {"Resize Upsample", "mode", "nearest linear cubic"},
    {"Upsample", "scales"},
    {"Resize", "antialias cubic_coeff_a exclude_outside extrapolation_value"},
    {"Resize", "coordinate_transformation_mode",
     "align_corners asymmetric half_pixel half_pixel_symmetric pytorch_half_pixel "
     "tf_crop_and_resize tf_half_pixel_for_nn"},
    {"Resize", "keep_aspect_ratio_policy", "stretch not_larger not_smaller"},
    {"Resize", "nearest_mode", "floor ceil round_prefer_floor round_prefer_ceil"},
    {"Slice", "starts ends"},
    {"Split", "num_outputs split"},
    {"GatherND", "batch_dims", "0"},
    {"ScatterElements ScatterND", "reduction", "none add mul max min mean"},
    {"ReverseSequence", "batch_axis time_axis"},
    {"Constant", "value value_float value_floats value_int value_ints"},
    {"ConstantOfShape", "value"},
    {"Shape", "start end"},
    {"Cast", "to"},
    {"Cast CastLike", "round_mode saturate"},
    {"Dropout", "ratio seed"},
};

bool lists(std::string_view list, std::string_view word) {
  for (size_t start = 0; start < list.size();) {
    const size_t end = std::min(list.find(' ', start), list.size());
    if (list.substr(start, end - start) == word) return true;
    start = end + 1;
  }
  return false;
}

class Survey {
 public:
  void add(const proto::GraphProto& graph) {
    verify_size(nodes_ += graph.node_size(), 0);
    require_few(graph.input_size(), graph.output_size());
    for (const proto::ValueInfoProto& input : graph.input()) add(input.type());
    for (const proto::TensorProto& tensor : graph.initializer()) add_type(tensor.data_type());
    if (graph.sparse_initializer_size() > 0) lacking_["types"].insert("sparse tensors");
    for (const proto::NodeProto& node : graph.node()) add(node);
  }

  void refuse_if_lacking() const {
    if (lacking_.empty()) return;
    std::vector<std::string> lines;
    for (const char* kind : {"operators", "attributes", "types"}) {
      if (!lacking_.contains(kind)) continue;
      lines.push_back(
          strf("it has {} that lmc does not support: {}", kind, join(lacking_.at(kind), ", ")));
    }
    throw Error("{}", join(lines, "\n  "));
  }

 private:
  static void require_few(int inputs, int outputs) {
    if (std::max(inputs, outputs) <= kMaxOperands) return;
    throw Error("a graph or a node has more than {} inputs or outputs", kMaxOperands);
  }

  void add(const proto::NodeProto& node) {
    require_few(node.input_size(), node.output_size());
    const bool is_standard = is_standard_domain(node.domain());
    const bool is_known = is_standard && find_operator(node.op_type()) != nullptr;
    if (!is_known) {
      lacking_["operators"].insert(
          quote((is_standard ? "" : node.domain() + ".") + node.op_type()));
    }
    for (const proto::AttributeProto& attribute : node.attribute()) {
      if (is_known) add(node.op_type(), attribute);
      if (attribute.has_g()) add(attribute.g());
      if (attribute.has_t()) add_type(attribute.t().data_type());
      if (node.op_type() == "Cast" && attribute.name() == "to") add_type(attribute.i());
    }
  }

  void add(const std::string& op_type, const proto::AttributeProto& attribute) {
    const Accepted* accepted = std::ranges::find_if(kAccepted, [&](const Accepted& each) {
      return lists(each.operators, op_type) && lists(each.attributes, attribute.name());
    });
    std::string text = strf("{}'s {}", op_type, quote(attribute.name()));
    if (accepted != std::end(kAccepted)) {
      const std::string value = attribute.has_s() ? attribute.s() : std::to_string(attribute.i());
      if (accepted->choices.empty() || lists(accepted->choices, value)) return;
      text += " = " + (attribute.has_s() ? quote(value) : value);
    }
    lacking_["attributes"].insert(text);
  }

  // A graph within another need not declare its inputs' types.
  void add(const proto::TypeProto& type) {
    if (type.tensor_type().elem_type() != 0) add_type(type.tensor_type().elem_type());
    if (type.has_sequence_type()) lacking_["types"].insert("sequences");
    if (type.has_map_type()) lacking_["types"].insert("maps");
    if (type.has_optional_type()) lacking_["types"].insert("optional values");
    if (type.has_sparse_tensor_type()) lacking_["types"].insert("sparse tensors");
  }

  void add_type(int64_t element_type) {
    if (!find_dtype(element_type)) lacking_["types"].insert(element_type_name(element_type));
  }

  int64_t nodes_ = 0;
  std::map<std::string, std::set<std::string>> lacking_;
};

}  // namespace

bool is_standard_domain(const std::string& domain) { return domain.empty() || domain == "ai.onnx"; }

void require_supported(const proto::GraphProto& graph) {
  Survey survey;
  survey.add(graph);
  survey.refuse_if_lacking();
}

}  // namespace lmc::onnx
