#include "compiler/onnx/import/recorder.h"

#include <algorithm>
#include <set>

#include "compiler/analysis/dead_code.h"
#include "compiler/analysis/verify.h"
#include "compiler/ir/rewrite.h"
#include "compiler/onnx/import/safe_names.h"
#include "compiler/ops/ops.h"
#include "support/error.h"

namespace lmc::onnx {
namespace {

/// A constant with more elements than this goes to the weights file, unless they are all alike.
constexpr int64_t kMaxSpelledOut = 64;
/// A few bytes of a file can ask for a copy of its largest tensor.
constexpr int64_t kMaxCopiedBytes = int64_t{2} << 30;
constexpr int64_t kWhole = -1;

/// Training and the weights file give these a meaning of their own.
bool is_reserved(std::string_view name) {
  const auto starts = [name](const char* prefix) { return name.starts_with(prefix); };
  return name == "loss" || name == "learning_rate" || name == "__metadata__" ||
         std::ranges::any_of(std::array{"lmc.", "optimizer.", "random.", "train."}, starts);
}

/// Null if it is too long.
Value spell_out(const TensorData& data) {
  if (data.size() == 0) return zeros(data.type());
  const std::string_view bytes = data.bytes;
  const size_t width = byte_size(data.dtype);
  const bool is_uniform = bytes.substr(width) == bytes.substr(0, bytes.size() - width);
  const int64_t count = is_uniform ? 1 : data.size();
  if (count > kMaxSpelledOut) return {};
  std::vector<Number> elements(count);
  for (int64_t i = 0; i < count; ++i) {
    elements[i] = is_float(data.dtype) ? Number(data.number(i)) : Number(data.integer(i));
  }
  return is_uniform ? constant(elements[0], data.type()) : constant_array(elements, data.type());
}

/// It may have further axes of extent 1.
Value transposed_matrix(Value x) {
  Shape matrix = x.shape();
  std::erase(matrix, 1);
  return transpose(reshape(x, matrix));
}

}  // namespace

Recorder::Recorder(const Equations& equations) : dimensions_(imported_.module, names_, equations) {
  imported_.module.functions.emplace_back().name = "forward";
}

std::string Recorder::public_name(const std::string& name) {
  std::string& safe = public_names_[name];
  if (safe.empty()) safe = names_.claim(to_safe_name(name));
  if (safe != name) imported_.renamed[name] = safe;
  return safe;
}

Value Recorder::value_of(const Tensor& tensor) {
  if (!tensor.stored) return tensor.value;
  const Value value = record(*tensor.stored);
  return reshape(tensor.stored->is_transposed ? transposed_matrix(value) : value,
                 tensor.type.shape);
}

Value Recorder::record(const Tensor::Stored& stored) {
  if (stored.is_trainable) {
    return parameter(stored, kWhole, stored.name, [&stored] { return *stored.data; });
  }
  Value& value = constants_[stored.data];
  // At the function's start, where every scan's body sees it.
  const InsertionPoint start(forward().body, forward().body.nodes.begin());
  if (!value) value = spell_out(*stored.data);
  if (!value) value = stop_gradient(declare("constant." + stored.name, *stored.data));
  return value;
}

Value Recorder::parameter(const Tensor::Stored& whole, int64_t part, std::string_view name,
                          const std::function<TensorData()>& make) {
  Value& value = parameters_[{whole.parameter, part}];
  if (value) return value;
  TensorData data = make();
  if (!parts_taken_.emplace(whole.data, part).second) copied_bytes_ += std::ssize(data.bytes);
  if (copied_bytes_ > kMaxCopiedBytes) throw Error("the copies of initializers take over 2 GiB");
  value = declare(name, std::move(data));
  if (whole.may_be_buffer) imported_.possible_buffers.push_back(value.node()->text("global"));
  return value;
}

Value Recorder::declare(std::string_view name, TensorData data) {
  const std::string safe = to_safe_name(name);
  const std::string unique = names_.claim(is_reserved(safe) ? "onnx." + safe : safe);
  const Type type = data.type();
  imported_.module.globals.push_back({unique, Global::Kind::kParameter, type});
  imported_.weights[unique] = std::move(data);
  const InsertionPoint start(forward().body, forward().body.nodes.begin());
  return load(unique, type);
}

Value Recorder::state(const std::string& name, const Type& type) {
  imported_.module.globals.push_back({name, Global::Kind::kState, type});
  return load(name, type);
}

int64_t Recorder::add_layer(const Dim& batch, const Tensor& recurrent) {
  if (!batch_) batch_ = batch;
  if (!recurrent.stored || !recurrent.stored->is_trainable) return layers_++;
  const auto [layer, is_new] = layer_of_parameter_.emplace(recurrent.stored->parameter, layers_);
  if (is_new) ++layers_;
  return layer->second;
}

void Recorder::count_ops(int64_t ops) {
  verify_size((ops_ += ops) + dimensions_.op_count(), std::ssize(imported_.module.globals));
}

Imported Recorder::finish() {
  Module& module = imported_.module;
  dimensions_.finish(forward().name + ".dimensions");
  eliminate_dead_code(forward().body);
  std::set<std::string> used;
  for (const Node& node : forward().body.nodes) {
    if (node.is(kLoad) || node.is(kStore)) used.insert(node.text("global"));
  }
  std::erase_if(module.globals, [&](const Global& each) { return !used.contains(each.name); });
  std::erase_if(imported_.weights, [&](const auto& each) { return !used.contains(each.first); });
  std::erase_if(imported_.possible_buffers, [&](const auto& each) { return !used.contains(each); });
  verify_model(module);
  return std::move(imported_);
}

}  // namespace lmc::onnx
