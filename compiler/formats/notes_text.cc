#include "compiler/formats/notes_text.h"

#include "compiler/ops/contraction.h"
#include "compiler/ops/ops.h"
#include "compiler/ops/scan.h"

namespace lmc {
namespace {

/// Calls visit(name, field) for each field of the choice.
void each_field(auto& choice, const auto& visit) {
  visit("strategy", choice.strategy);
  visit("reason", choice.reason);
  visit("knob", choice.knob);
  visit("tiling", choice.tiling);
  visit("half", choice.half);
  visit("chunk_rows", choice.chunk_rows);
  visit("threads", choice.threads);
}

struct Writer {
  Attributes& attributes;

  void operator()(const char* name, const auto& field) const {
    if (!field.empty()) attributes[name] = field;
  }
  void operator()(const char* name, const std::optional<int64_t>& field) const {
    if (field) attributes[name] = *field;
  }
};

struct Taker {
  Node& node;

  void operator()(const char* name, auto& field) const {
    if (!node.has(name)) return;
    read(name, field);
    node.attributes.erase(name);
  }
  void read(const char* name, std::string& field) const { field = node.text(name); }
  void read(const char* name, Axes& field) const { field = node.axes(name); }
  void read(const char* name, std::optional<int64_t>& field) const { field = node.integer(name); }
  void read(const char* name, std::optional<DType>& field) const {
    field = parse_dtype(node.text(name));
  }
  void read(const char* name, bool& field) const { field = node.integer(name) != 0; }
};

}  // namespace

Attributes to_attributes(const Notes& notes) {
  Attributes attributes;
  const Writer write{attributes};
  if (notes.choice) each_field(*notes.choice, write);
  write("terms", notes.terms);
  if (notes.is_quantized) attributes["quantized"] = int64_t{1};
  if (notes.is_narrow) attributes["narrow"] = int64_t{1};
  if (notes.recomputes) attributes["recomputes"] = int64_t{1};
  if (notes.saved_as) attributes["saved_as"] = to_string(*notes.saved_as);
  return attributes;
}

void take_notes(Node& node) {
  const Taker take{node};
  take("saved_as", node.notes.saved_as);
  if (is_matmul(node)) {
    take("terms", node.notes.terms);
    take("quantized", node.notes.is_quantized);
    take("narrow", node.notes.is_narrow);
  } else if (node.is(kScan)) {
    take("recomputes", node.notes.recomputes);
    ScanChoice choice;
    each_field(choice, take);
    if (choice != ScanChoice()) node.notes.choice = std::move(choice);
  }
}

}  // namespace lmc
