#include "tools/training/tasks/graph/tensor_task.h"

#include <algorithm>
#include <array>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "runtime/core/dtype.h"
#include "runtime/text/digest.h"
#include "support/error.h"
#include "support/files.h"
#include "tools/common/console.h"
#include "tools/compiling/model/unused_options.h"
#include "tools/compiling/model/validation.h"
#include "tools/compiling/plan/compile_model.h"
#include "tools/training/session/dimension_solver.h"
#include "tools/training/session/signature.h"
#include "tools/training/tasks/examples.h"

namespace lmc {
namespace {

using runtime::StoredTensor;
using Inputs = std::vector<Signature::Input>;

Inputs inputs_of(const Model& model, const std::string& entry) {
  if (std::ranges::count(model.module->functions, entry, &Function::name) == 0) {
    throw Error(
        "{} has no entry point '{}': `lmrun train` adds it to a model file, but not to a plan",
        model.path, entry);
  }
  Inputs inputs = Signature::of(model, entry).inputs;
  const models::Roles roles(model.module->properties);
  std::erase_if(inputs, [&roles](const Signature::Input& input) {
    return roles.of(input.name) == models::Role::kLearningRate;
  });
  return inputs;
}

const StoredTensor& require_tensor(std::span<const StoredTensor> tensors,
                                   const Signature::Input& input, std::string_view origin) {
  if (const StoredTensor* tensor = find_tensor(tensors, input.name)) return *tensor;
  throw Error("{} lacks '{}', which the model takes as {}", origin, input.name, input.type);
}

/// The file decides each dimension but `batch`, unless --dim or a plan has.
void settle_from(std::span<const StoredTensor> tensors, const Inputs& inputs,
                 std::string_view origin, Model& model, RunFlags flags) {
  if (!model.plan) {
    DimensionSolver solver;
    for (const auto& [name, extent] : flags.dimensions) solver.bind(name, extent, "from --dim");
    if (model.module->dimensions.contains("batch")) {
      solver.bind("batch", model.dimension("batch"), "by default");
    }
    std::vector<DimensionSolver::Sample> samples;
    for (const Signature::Input& input : inputs) {
      samples.push_back(
          {input.name, input.type.shape, require_tensor(tensors, input, origin).shape});
    }
    solver.solve(samples);
    flags.dimensions = solver.bindings();
  }
  settle_dimensions(model, flags);
}

/// A file's tensors, cut into batches along one axis each. A tensor with no such axis is the same
/// in every batch.
class TensorFile {
 public:
  TensorFile(const std::filesystem::path& path, const std::vector<std::string>& entries,
             Model& model, const RunFlags& flags, bool decides_dimensions)
      : origin_(path.string()), content_(std::make_unique<std::string>(read_file(path))) {
    const std::vector<StoredTensor> tensors = runtime::read_safetensors(*content_, origin_);
    Inputs inputs;
    for (const std::string& entry : entries) {
      for (Signature::Input& input : inputs_of(model, entry)) {
        if (std::ranges::count(inputs, input.name, &Signature::Input::name) > 0) continue;
        inputs.push_back(std::move(input));
      }
    }
    if (decides_dimensions) settle_from(tensors, inputs, origin_, model, flags);
    for (const Signature::Input& input : inputs) {
      add(require_tensor(tensors, input, origin_), input, model);
    }
  }

  bool has_examples() const { return counted_ != std::nullopt; }
  int64_t size() const { return counted_ ? counted_->examples : 1; }
  int64_t batch() const { return counted_ ? counted_->batch : 1; }

  uint64_t checksum() const {
    Digest digest;
    for (const Column& column : columns_) digest.add(column.tensor.data);
    return digest.value();
  }

  void write(Session& session, std::span<const int64_t> examples) const {
    std::string bytes;
    for (const auto& [tensor, axis] : columns_) {
      if (lmc_plan_find_tensor(&session.plan(), tensor.name.c_str()) == nullptr) continue;
      if (!axis) {
        session.write(tensor);
        continue;
      }
      int64_t run = runtime::size_of(tensor.dtype);  // one example's bytes, between outer indices
      for (size_t inner = *axis + 1; inner < tensor.shape.size(); ++inner)
        run *= tensor.shape[inner];
      bytes.clear();
      for (int64_t outer = 0; outer < std::ssize(tensor.data); outer += run * size()) {
        for (const int64_t example : examples)
          bytes += tensor.data.substr(outer + example * run, run);
      }
      StoredTensor batch{tensor.name, tensor.dtype, tensor.shape, bytes};
      batch.shape[*axis] = std::ssize(examples);
      session.write(batch);
    }
  }

 private:
  struct Column {
    StoredTensor tensor;
    std::optional<size_t> axis;
  };
  struct Count {
    std::string tensor;
    int64_t examples;
    int64_t batch;
  };

  // Examples lie along the dimension `batch`, or else the one axis whose extent is not the model's.
  void add(const StoredTensor& tensor, const Signature::Input& input, const Model& model) {
    const Shape& shape = input.type.shape;
    const Bindings dimensions = model.module->dimensions;
    Extents wanted;
    for (const Dim& dim : shape) wanted.push_back(dim.evaluate(dimensions));
    const auto mismatch = [&](std::string_view detail) {
      return Error("'{}' in {} is {}, but the model takes {}{}", input.name, origin_,
                   runtime::type_text(tensor.dtype, tensor.shape),
                   Type{input.type.dtype, to_shape(wanted)}, detail);
    };
    if (tensor.shape.size() != shape.size() || tensor.data.empty()) throw mismatch("");
    if (runtime::is_float(tensor.dtype) != input.type.is_float() ||
        (tensor.dtype == LMC_BOOL) != (input.type.dtype == DType::kBool)) {
      throw mismatch("; floats, integers and bools do not convert to one another");
    }
    std::optional<size_t> axis;
    for (size_t i = 0; i < shape.size(); ++i) {
      const bool is_batch = shape[i] == Dim::symbol("batch");
      if (!is_batch && tensor.shape[i] == wanted[i]) continue;
      if (axis || (!is_batch && dimensions.contains("batch"))) {
        throw mismatch("; only the axis of the examples may differ");
      }
      axis = i;
    }
    columns_.push_back({tensor, axis});
    if (axis) count({tensor.name, tensor.shape[*axis], wanted[*axis]});
  }

  void count(const Count& found) {
    if (!counted_) counted_ = found;
    if (found.examples == counted_->examples && found.batch == counted_->batch) return;
    throw Error("in {}, '{}' has {} examples for batches of {}, but '{}' has {} for batches of {}",
                origin_, counted_->tensor, counted_->examples, counted_->batch, found.tensor,
                found.examples, found.batch);
  }

  std::string origin_;
  std::unique_ptr<std::string> content_;
  std::vector<Column> columns_;  // views into `content_`
  std::optional<Count> counted_;
};

// Nothing says how the loss weighs a batch's rows. So an example that is left over fills a batch
// alone, which is exact for a mean and for a sum.
Figures measure_loss(Session& session, const Part<TensorFile>& part) {
  const int64_t batch = part.file->batch();
  const int64_t leftovers = part.end - part.size() % batch;
  double total = 0;
  const auto add = [&](std::span<const int64_t> examples, int64_t fresh) {
    part.file->write(session, examples);
    session.run("validate");
    total += session.read_scalar("loss") * static_cast<double>(fresh);
  };
  session.reset_state("validate.");
  for_each_batch(part.begin, leftovers, batch, add);
  for (int64_t example = leftovers; example < part.end; ++example) {
    for_each_batch(example, example + 1, batch, add);
  }
  return {{"loss", total / static_cast<double>(part.size())}};
}

/// What a graph that reads tensors cannot honour.
void require_fit(Model& model, const RunFlags& flags) {
  refuse_unused(flags, {"--max-vocab", "--min-count"}, "the model's data is tensors, not text");
  if (!model.plan || !remove_dropout_from_validation(*model.module)) return;
  throw Error("{} would validate with dropout: compile it again from its folder", model.path);
}

class TensorTask : public ExampleTask {
 public:
  TensorTask(Model& model, const RunFlags& flags) {
    require_fit(model, flags);
    bool is_first = true;
    parts_ = read_parts<TensorFile>(flags, [&](const std::filesystem::path& path) {
      return TensorFile(path, {"train_step", "validate"}, model, flags,
                        std::exchange(is_first, false));
    });
    if (!parts_[0].file->has_examples() && parts_[0].file == parts_[1].file) {
      refuse_unused(flags, {"--split"}, strf("{} is a single batch", flags.data));
      print_note(strf("{} is a single batch, so it serves to validate and test too", flags.data));
    }
    for (Part<TensorFile>& part : parts_) {
      if (!part.file->has_examples()) part = {part.file, part.path, 0, 1};
      if (part.size() > 0) continue;
      throw Error("{} has too few examples to split into train, valid and test", part.path);
    }
  }

  Entries entries() const override { return {"validate"}; }
  std::string describe_data() const override { return counted(parts_[0].size(), "example"); }

  DataSource source(Split split) const override {
    const Part<TensorFile>& part = parts_.at(static_cast<size_t>(split));
    return {part.path, part.file->checksum()};
  }

  Figures measure(Session& session, Split split) override {
    return measure_loss(session, parts_.at(static_cast<size_t>(split)));
  }

 private:
  Examples training_examples() const override {
    return {parts_[0].begin, parts_[0].end, parts_[0].file->batch()};
  }

  void write_examples(Session& session, std::span<const int64_t> examples) override {
    parts_[0].file->write(session, examples);
  }

  std::array<Part<TensorFile>, 3> parts_;
};

}  // namespace

std::unique_ptr<Task> open_tensor_task(Model& model, const RunFlags& flags) {
  return std::make_unique<TensorTask>(model, flags);
}

void eval_graph(Model model, const EvalFlags& flags, Caller& caller) {
  require_one_file(flags, caller.world());
  if (!model.has_weights()) {
    throw Error("{} has no weights: give the folder that `lmrun train` wrote", model.path);
  }
  if (!model.module) model.module = model_of_plan(*model.plan, model.path.string());
  require_fit(model, flags);
  refuse_unused(flags, {"--lowercase", "--blank-lines"}, "the model's data is tensors, not text");
  const std::filesystem::path path = file_to_read(flags, flags.text);
  Part<TensorFile> examples =
      whole_file(TensorFile(path, {"validate"}, model, flags, /*decides_dimensions=*/true), path);
  if (flags.split && is_share_of_file(flags, Split::kTest)) {
    if (!examples.file->has_examples()) {
      refuse_unused(flags, {"--split"}, strf("{} is a single batch", path));
    }
    examples.begin = share_of_file(flags, Split::kTest, examples.size())[0];
  }
  Session session(std::move(model), flags, {"validate"}, caller);
  print_figures(measure_loss(session, examples), examples.size(), caller.world(), flags.json);
}

void predict_graph(Model model, const PredictFlags& flags, Caller& /*caller*/) {
  refuse_second_source(flags);
  throw Error(
      "{} is not a language model, a forecaster or a classifier\n"
      "  to fix: run one of its entry points with `lmrun call`",
      model.path);
}

}  // namespace lmc
