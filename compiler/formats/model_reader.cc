#include "compiler/analysis/verify.h"
#include "compiler/formats/model_file.h"
#include "compiler/formats/notes_text.h"
#include "compiler/formats/text.h"
#include "compiler/ir/names.h"
#include "compiler/ir/op_def.h"
#include "schema/envelope.h"
#include "schema/model_generated.h"
#include "schema/untrusted.h"
#include "support/error.h"
#include "support/files.h"

namespace lmc {
namespace {

// The schema's enumerations have the IR's order.
static_assert(static_cast<int>(model::DType::MAX) == static_cast<int>(DType::kF16));
static_assert(static_cast<int>(model::Role::MAX) == static_cast<int>(Global::Kind::kState));
static_assert(static_cast<int>(model::Fill::MAX) == static_cast<int>(Fill::Kind::kSeed));

template <class Ours, class Stored>
Ours read_enum(Stored stored, std::string_view what) {
  if (stored > Stored::MAX) throw Error("unknown {} {}", what, static_cast<int>(stored));
  return static_cast<Ours>(stored);
}

template <class Table>
const Table& required(const Table* table, std::string_view what) {
  if (!table) throw Error("{} is missing", what);
  return *table;
}

class ModelReader : PartReader {
 public:
  explicit ModelReader(size_t file_size) : PartReader(file_size) {}

  Module read(const model::Model& stored) {
    Module module;
    for (const auto* dimension : items(stored.dimensions())) {
      insert_once(module.dimensions, text(dimension->name()), dimension->extent());
    }
    for (const auto* property : items(stored.properties())) {
      insert_once(module.properties, text(property->name()), text(property->value()));
    }
    for (const auto* global : items(stored.globals())) module.globals.push_back(read(*global));
    for (const auto* function : items(stored.functions())) {
      read(*function, module.functions.emplace_back());
    }
    return module;
  }

 private:
  template <class Map, class Item>
  static void insert_once(Map& map, const std::string& name, Item item) {
    if (!map.emplace(name, std::move(item)).second) throw Error("{} is given twice", quote(name));
  }

  Dim read(const model::Dim& stored) {
    Dim dim = stored.constant();
    for (const auto* term : items(stored.terms())) {
      std::vector<std::string> symbols;
      for (const auto* symbol : items(term->symbols())) symbols.push_back(text(symbol));
      dim = dim + Dim::product(term->coefficient(), symbols);
    }
    return dim;
  }

  Type read(const model::Type* stored) {
    Type type{read_enum<DType>(required(stored, "a type").dtype(), "element type"), {}};
    for (const auto* dim : items(stored->shape())) type.shape.push_back(read(*dim));
    return type;
  }

  Attribute read(const model::Attribute& stored) {
    if (const auto* integer = stored.value_as_Integer()) return integer->value();
    if (const auto* number = stored.value_as_Number()) return number->value();
    if (const auto* string = stored.value_as_Text()) return text(string->value());
    if (const auto* axes = stored.value_as_Axes()) return items(axes->value());
    if (const auto* numbers = stored.value_as_Numbers()) return items(numbers->value());
    return read(required(stored.value_as_Dim(), "an attribute's value"));
  }

  Global read(const model::Global& stored) {
    return {.name = text(stored.name()),
            .kind = read_enum<Global::Kind>(stored.role(), "role"),
            .type = read(stored.type()),
            .fill = {read_enum<Fill::Kind>(stored.fill(), "fill"), stored.a(), stored.b()}};
  }

  Values read_uses(const flatbuffers::Vector<uint32_t>* numbers) {
    Values used;
    for (const uint32_t number : items(numbers)) {
      if (number >= values_.size()) throw Error("value {} is used before it is defined", number);
      used.push_back(values_[number]);
    }
    return used;
  }

  void read(const model::Node& stored, Region& region) {
    verify_size(++ops_, /*globals=*/0);
    const std::string name = text(stored.op());
    const OpDef* op = find_op(name);
    if (!op) throw Error("unknown op {}; it may come from a newer lmc", quote(name));
    Attributes attributes;
    for (const auto* attribute : items(stored.attributes())) {
      insert_once(attributes, text(attribute->name()), read(*attribute));
    }
    Node& node =
        region.insert(region.nodes.end(), *op, read_uses(stored.operands()), std::move(attributes));
    node.origin = text(stored.origin());
    take_notes(node);  // which verify_model then refuses
    if (stored.body()) {
      node.body = std::make_unique<Region>();
      node.body->owner = &node;
      read(*stored.body(), *node.body);
    }
    for (const auto* result : items(stored.results())) {
      values_.push_back(node.insert_result(node.results().size(), read(result->type()))
                            .named(text(result->name())));
    }
  }

  // The FlatBuffers verifier has bounded the depth.
  void read(const model::Region& stored, Region& region) {
    for (const auto* argument : items(stored.arguments())) {
      values_.push_back(region.add_argument(read(argument->type()), text(argument->name())));
    }
    for (const auto* node : items(stored.nodes())) read(*node, region);
    region.yields = read_uses(stored.yields());
  }

  void read(const model::Function& stored, Function& function) {
    values_.clear();
    function.name = text(stored.name());
    read(required(stored.body(), "a function's body"), function.body);
    for (const auto* name : items(stored.output_names())) {
      function.output_names.push_back(text(name));
    }
  }

  int64_t ops_ = 0;
  Values values_;  // of the function being read, by number
};

}  // namespace

Module read_model(std::string_view bytes, std::string_view origin) {
  // FlatBuffers reads in place, so the copy is for alignment.
  const std::string buffer(unseal(bytes, FileKind::kModel, origin).flatbuffer);
  const auto* stored = verified_root<model::Model>(buffer);
  if (!stored) throw Error("{} is damaged: it is not a sound FlatBuffer", origin);
  check_format_version(stored->format_version(), origin);
  try {
    Module module = ModelReader(buffer.size()).read(*stored);
    verify_model(module);
    return module;
  } catch (const Error& error) {
    throw Error("{} is not a valid model: {}", origin, error.what());
  }
}

Module read_module(std::string_view bytes, std::string_view origin) {
  // Text holds no zero byte. For any other file, read_model has the better message.
  const bool is_text = identify(bytes) == FileKind::kOther && !bytes.empty() &&
                       bytes.find('\0') == std::string_view::npos;
  return is_text ? parse(bytes, origin) : read_model(bytes, origin);
}

Module load_module(const std::filesystem::path& path) {
  return read_module(read_file(path), path.string());
}

}  // namespace lmc
