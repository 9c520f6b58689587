#include "compiler/onnx/import/sharing.h"

#include <algorithm>
#include <optional>
#include <set>
#include <vector>

#include "compiler/ir/names.h"
#include "support/error.h"

namespace lmc::onnx {
namespace {

/// Dynamo merges no larger initializers.
constexpr int64_t kMaxMergedElements = 1024;

enum class Relation { kSame, kApart, kUnknown };

Relation same_if(bool holds) { return holds ? Relation::kSame : Relation::kApart; }
Relation same_or_unknown(bool is_same) { return is_same ? Relation::kSame : Relation::kUnknown; }

/// A reading, with what the exporter says about it.
struct Use : Reading {
  bool is_named() const { return origin == *mention; }
  /// "LSTM_1" for "/rnn/LSTM_1": the same in each call of its module.
  std::string_view step() const {
    return std::string_view(node->name()).substr(node->name().rfind('/') + 1);
  }

  std::string origin;
  bool is_origin_sure = false;  ///< if not, it may be that of another parameter with equal values
  std::optional<std::string> module;
};

/// All that a module reads.
struct Holdings {
  std::set<const Initializer*> initializers;
  std::set<size_t> contents;
  std::set<std::string> origins;
  bool has_sure_origin = false;
};

/// An embedding and a decoder, or a layer and its mirror image. No one makes these by cloning.
bool play_other_parts(const Use& a, const Use& b) {
  return a.initializer->is_transposed != b.initializer->is_transposed ||
         a.is_by("Gather") != b.is_by("Gather");
}

/// Any other weight, such as a table of decay rates, may start from a formula and so equal another.
bool is_drawn_at_random(const Use& use) {
  return use.is_by("MatMul") || use.is_by("Gemm") || use.is_by("Gather") ||
         use.is_by_recurrent_layer();
}

/// `(x - mean) / deviation`
bool looks_like_statistic(const Use& use) {
  const auto says = [&use](const char* word) { return use.origin.find(word) != std::string::npos; };
  return (use.is_by("Sub") || use.is_by("Div")) && use.input == 1 && !says("weight") &&
         !says("bias");
}

class Sharing {
 public:
  Sharing(const Provenance& provenance, EqualWeights undecided)
      : provenance_(provenance), undecided_(undecided) {}

  Mentions run(const Readings& readings) {
    std::vector<std::pair<const Reading*, Use>> uses;
    for (const Reading& reading : readings.all) {
      const Initializer& initializer = *reading.initializer;
      if (is_constant(reading)) {
        mentions_.emplace(reading.mention, Tensor({initializer.data, initializer.name}));
      } else {
        note_holding(uses.emplace_back(&reading, describe(reading)).second);
      }
    }
    // A bias comes after its matrix, whose parameter is known by then.
    for (const auto& [reading, use] : uses) parameter_of_[reading] = place(use);
    for (size_t parameter = 0; parameter < parameters_.size(); ++parameter) define(parameter);
    return std::move(mentions_);
  }

 private:
  struct Placed {
    const Use* use;
    size_t parameter;
  };

  /// A fresh buffer may have been merged into a parameter.
  bool is_constant(const Reading& reading) const {
    if (provenance_.is_constant(reading.initializer->name)) return true;
    if (!reading.initializer->is_plain || reading.node == nullptr) return false;
    const std::optional<std::string> module = provenance_.module_of(*reading.node);
    return module && provenance_.lacks_only_buffers(*module);
  }

  Use describe(const Reading& reading) const {
    Use use{reading, provenance_.origin(*reading.mention)};
    if (!provenance_.is_pytorch() && *use.mention != use.initializer->name) use.origin.clear();
    if (use.node != nullptr) use.module = provenance_.module_of(*use.node);
    if (use.origin.empty()) return use;
    // A module that lacks none of its own parameters means the one that it names.
    const bool is_as_named = provenance_.marks_buffers() && use.is_named() && use.module &&
                             provenance_.missing_count(*use.module) == 0;
    if (is_as_named) use.module = parent_of(use.origin);
    const bool is_large =
        !use.initializer->is_plain && use.initializer->data->size() > kMaxMergedElements;
    use.is_origin_sure = !provenance_.merges_equal_values() || is_as_named || is_large;
    return use;
  }

  void note_holding(const Use& use) {
    if (!use.module) return;
    Holdings& holdings = holdings_[*use.module];
    holdings.initializers.insert(use.initializer);
    holdings.contents.insert(use.initializer->content);
    if (!use.origin.empty()) holdings.origins.insert(use.origin);
    holdings.has_sure_origin |= use.is_origin_sure;
  }

  size_t place(const Use& use) {
    std::vector<Placed>& rivals = by_content_[use.initializer->content];
    const Placed* twin = find_twin(use, rivals);
    const size_t parameter = twin != nullptr ? twin->parameter : parameters_.size();
    if (twin == nullptr) parameters_.emplace_back();
    parameters_[parameter].push_back(&use);
    // An unrolled loop reads a weight at every step, and one of those speaks for all.
    if (twin == nullptr || twin->use->module != use.module || twin->use->origin != use.origin) {
      rivals.push_back({&use, parameter});
    }
    return parameter;
  }

  const Placed* find_twin(const Use& use, const std::vector<Placed>& rivals) const {
    const Placed* doubtful = nullptr;
    for (const Placed& rival : rivals) {
      const Relation relation = relate(*rival.use, use);
      if (relation == Relation::kSame) return &rival;
      if (relation == Relation::kUnknown && doubtful == nullptr) doubtful = &rival;
    }
    if (doubtful == nullptr || undecided_ == EqualWeights::kSeparate) return nullptr;
    if (undecided_ == EqualWeights::kShared) return doubtful;
    const auto where = [](const Use& each) {
      return strf("{} in {}", quote(*each.mention),
                  each.node != nullptr ? quote(each.node->name()) : "the outputs");
    };
    throw Error(
        "{} and {} have equal values, and the file does not say whether they are one parameter\n"
        "  to fix: add --equal-weights shared if the model ties them, or --equal-weights separate\n"
        "          if they only start out equal, as copies of a layer do",
        where(*doubtful->use), where(use));
  }

  Relation relate(const Use& a, const Use& b) const {
    const bool is_plain = a.initializer->is_plain;
    if (!provenance_.is_pytorch() && !is_plain) {
      return same_if(a.initializer == b.initializer ||
                     a.initializer->is_transposed != b.initializer->is_transposed);
    }
    if (!a.origin.empty() && !b.origin.empty() && a.origin != b.origin) return Relation::kApart;
    if (a.is_origin_sure && b.is_origin_sure) return Relation::kSame;
    return is_plain ? relate_plain(a, b) : relate_varied(a, b);
  }

  /// That these are equal means nothing, so their places decide.
  Relation relate_plain(const Use& a, const Use& b) const {
    if (a.module && b.module && a.module != b.module) return Relation::kApart;
    if (parameter_of_.contains(a.matrix) && parameter_of_.contains(b.matrix)) {
      return same_if(parameter_of_.at(a.matrix) == parameter_of_.at(b.matrix));
    }
    if (!a.module || !b.module) return same_if(*a.mention == *b.mention);
    if (!provenance_.merges_equal_values()) return same_if(a.step() == b.step());
    return same_or_unknown(provenance_.parameter_count(*a.module) <=
                           std::ssize(holdings_.at(*a.module).initializers));
  }

  /// These are not equal by chance: they are one parameter, or one module is the other's clone.
  Relation relate_varied(const Use& a, const Use& b) const {
    if (!a.module || !b.module) {
      return same_or_unknown(a.initializer == b.initializer || play_other_parts(a, b));
    }
    if (a.module == b.module) return Relation::kSame;
    const Holdings& first = holdings_.at(*a.module);
    const Holdings& second = holdings_.at(*b.module);
    if (first.contents != second.contents) {
      return same_or_unknown(play_other_parts(a, b) || is_drawn_at_random(b));
    }
    if (first.origins.empty() || second.origins.empty()) {
      return same_or_unknown(play_other_parts(a, b));
    }
    if (first.origins != second.origins) return Relation::kApart;
    return same_or_unknown(play_other_parts(a, b) ||
                           (first.has_sure_origin && second.has_sure_origin));
  }

  /// A parameter that was merged into another module's gets its own module's name back.
  std::string name_of(const Use& source) const {
    const std::string& name = *source.mention;
    if (source.is_origin_sure || !source.is_named() || !source.module) return name;
    const std::string own = name.substr(name.rfind('.') + 1);
    const std::string restored = source.module->empty() ? own : *source.module + "." + own;
    return provenance_.is_parameter(restored) ? restored : name;
  }

  void define(size_t parameter) {
    const std::vector<const Use*>& uses = parameters_[parameter];
    // It has the model's own name and layout, if the file has those.
    const auto named = std::ranges::find_if(uses, &Use::is_named);
    const Use& source = named == uses.end() ? *uses.front() : **named;
    const auto is_transposed = [&source](const Use* use) {
      return use->initializer->is_transposed != source.initializer->is_transposed;
    };
    const auto is_in_same_layer_role = [&](const Use* use) {
      return use->is_by_recurrent_layer() && source.is_by(use->node->op_type()) &&
             use->input == source.input && !is_transposed(use);
    };
    // What the file's author named and shared is known by that name.
    const bool keeps_name = source.is_named() && uses.size() > 1;
    const auto is_statistic = [](const Use* use) { return looks_like_statistic(*use); };
    const Tensor::Stored stored{
        .data = source.initializer->data,
        .name = name_of(source),
        .is_trainable = true,
        .parameter = parameter,
        .takes_layers_names = !keeps_name && std::ranges::all_of(uses, is_in_same_layer_role),
        .may_be_buffer = !provenance_.marks_buffers() && std::ranges::any_of(uses, is_statistic)};
    for (const Use* use : uses) {
      Tensor tensor(stored);
      tensor.type = use->initializer->data->type();
      tensor.stored->is_transposed = is_transposed(use);
      mentions_.emplace(use->mention, std::move(tensor));
    }
  }

  const Provenance& provenance_;
  EqualWeights undecided_;
  std::map<std::string, Holdings> holdings_;  // of each module
  std::map<size_t, std::vector<Placed>> by_content_;
  std::vector<std::vector<const Use*>> parameters_;
  std::map<const Reading*, size_t> parameter_of_;
  Mentions mentions_;
};

}  // namespace

Mentions find_parameters(const Readings& readings, const Provenance& provenance,
                         EqualWeights undecided) {
  return Sharing(provenance, undecided).run(readings);
}

}  // namespace lmc::onnx
