#include <unordered_map>

#include "compiler/analysis/verify.h"
#include "compiler/formats/model_file.h"
#include "compiler/ir/op_def.h"
#include "schema/envelope.h"
#include "schema/model_generated.h"

namespace lmc {
namespace {

using flatbuffers::Offset;

// Each table's parts are written in statements of their own: the order in which a call's arguments
// are evaluated differs between compilers, and the file's bytes must not.
class ModelWriter {
 public:
  std::string write_file(const Module& module) {
    const auto dimensions = write_each(module.dimensions, [&](const auto& entry) {
      return model::CreateDimension(builder_, write(entry.first), entry.second);
    });
    const auto properties = write_each(module.properties, [&](const auto& entry) {
      const auto name = write(entry.first);
      return model::CreateProperty(builder_, name, write(entry.second));
    });
    const auto globals = write_all(module.globals);
    const auto functions = write_all(module.functions);
    model::FinishModelBuffer(builder_, model::CreateModel(builder_, kFormatVersion, dimensions,
                                                          properties, globals, functions));
    return seal({.flatbuffer = {reinterpret_cast<const char*>(builder_.GetBufferPointer()),
                                builder_.GetSize()}});
  }

 private:
  template <class Items, class Write,
            class Item = std::invoke_result_t<Write, typename Items::value_type&>>
  Offset<flatbuffers::Vector<Item>> write_each(const Items& items, const Write& write_item) {
    std::vector<Item> written;
    for (const auto& item : items) written.push_back(write_item(item));
    return written.empty() ? 0 : builder_.CreateVector(written);
  }

  Offset<flatbuffers::String> write(const std::string& text) { return builder_.CreateString(text); }

  Offset<model::Dim> write(const Dim& dim) {
    const auto terms = write_each(dim.terms(), [&](const auto& term) {
      return model::CreateTerm(builder_, term.second, write_all(term.first));
    });
    return model::CreateDim(builder_, dim.constant(), terms);
  }

  Offset<model::Type> write(const Type& type) {
    return model::CreateType(builder_, static_cast<model::DType>(type.dtype),
                             write_all(type.shape));
  }

  Offset<model::Integer> write_value(int64_t integer) {
    return model::CreateInteger(builder_, integer);
  }
  Offset<model::Number> write_value(double number) {
    builder_.ForceDefaults(true);  // -0.0 equals the default, and would be dropped
    const auto written = model::CreateNumber(builder_, number);
    builder_.ForceDefaults(false);
    return written;
  }
  Offset<model::Text> write_value(const std::string& text) {
    return model::CreateText(builder_, write(text));
  }
  Offset<model::Axes> write_value(const Axes& axes) {
    return model::CreateAxes(builder_, builder_.CreateVector(axes));
  }
  Offset<model::Numbers> write_value(const std::vector<double>& numbers) {
    return model::CreateNumbers(builder_, builder_.CreateVector(numbers));
  }
  Offset<model::Dim> write_value(const Dim& dim) { return write(dim); }

  Offset<model::Attribute> write(const Attributes::value_type& attribute) {
    const auto name = write(attribute.first);
    const auto finish = [&]<class Table>(Offset<Table> value) {
      return model::CreateAttribute(builder_, name, model::AttributeValueTraits<Table>::enum_value,
                                    value.Union());
    };
    return std::visit([&](const auto& value) { return finish(write_value(value)); },
                      attribute.second);
  }

  Offset<model::Definition> write(Value value) {
    numbers_.emplace(value, numbers_.size());
    const auto name = value.name().empty() ? 0 : write(value.name());
    return model::CreateDefinition(builder_, name, write(value.type()));
  }

  Offset<flatbuffers::Vector<uint32_t>> write_uses(const Values& values) {
    return write_each(values, [&](Value value) { return numbers_.at(value); });
  }

  Offset<model::Node> write(const Node& node) {
    const auto op = builder_.CreateString(node.op_name().data(), node.op_name().size());
    const auto operands = write_uses(node.operands);
    const auto attributes = write_all(node.attributes);
    const auto body = node.body ? write(*node.body) : 0;
    const auto origin = node.origin.empty() ? 0 : write(node.origin);
    return model::CreateNode(builder_, op, operands, attributes, body, write_all(node.results()),
                             origin);
  }

  Offset<model::Region> write(const Region& region) {
    const auto arguments = write_all(region.arguments());
    const auto nodes = write_all(region.nodes);
    return model::CreateRegion(builder_, arguments, nodes, write_uses(region.yields));
  }

  Offset<model::Function> write(const Function& function) {
    numbers_.clear();
    const auto name = write(function.name);
    const auto body = write(function.body);
    return model::CreateFunction(builder_, name, body, write_all(function.output_names));
  }

  Offset<model::Global> write(const Global& global) {
    const auto name = write(global.name);
    const auto type = write(global.type);
    builder_.ForceDefaults(same_bits(global.fill.a, -0.0) || same_bits(global.fill.b, -0.0));
    const auto stored = model::CreateGlobal(builder_, name, static_cast<model::Role>(global.kind),
                                            type, static_cast<model::Fill>(global.fill.kind),
                                            global.fill.a, global.fill.b);
    builder_.ForceDefaults(false);
    return stored;
  }

  template <class Items>
  auto write_all(const Items& items)
      -> Offset<flatbuffers::Vector<decltype(write(*items.begin()))>> {
    return write_each(items, [&](const auto& item) { return write(item); });
  }

  flatbuffers::FlatBufferBuilder builder_;
  std::unordered_map<Value, uint32_t> numbers_;
};

}  // namespace

std::string write_model(const Module& module) {
  verify_model(module);
  return ModelWriter().write_file(module);
}

}  // namespace lmc
