#include "compiler/plan/dot.h"

#include <map>
#include <string_view>
#include <unordered_map>
#include <variant>
#include <vector>

#include "compiler/backends/source_writer.h"
#include "compiler/ops/ops.h"
#include "compiler/ops/scan.h"
#include "support/format.h"

namespace lmc {
namespace {

constexpr const char* kPort = ", shape=ellipse, fillcolor=lightyellow";
constexpr const char* kHeavy = ", fillcolor=lightblue";

/// Graphviz reads entities and backslashes even between quotes.
std::string escaped(std::string_view text) {
  std::string result = "\"";
  for (const char c : text) {
    if (c == '"' || c == '\\') result += '\\';
    if (c == '\n') {
      result += "\\n";
    } else if (c == '&') {
      result += "&amp;";
    } else {
      result += static_cast<unsigned char>(c) < ' ' ? '?' : c;
    }
  }
  return result + '"';
}

/// Boxes are known by number.
class Drawing {
 public:
  Drawing() {
    out_.open("digraph");
    out_.line("node [shape=box, style=filled, fillcolor=white];");
  }

  void open_frame(std::string_view title) {
    out_.open("subgraph cluster{}", count_++);
    out_.line("label={};", escaped(title));
  }
  void close_frame() { out_.close(); }

  int box(std::string_view label, std::string_view style = "") {
    out_.line("n{} [label={}{}];", count_, escaped(label), style);
    return count_++;
  }

  // An arrow inside a frame would pull both its ends into it.
  void arrow(int from, int to, std::string_view style = "") {
    arrows_.push_back(strf("n{} -> n{}{};", from, to, style));
  }

  std::string finish() {
    for (const std::string& arrow : arrows_) out_.line("{}", arrow);
    out_.close();
    return out_.text();
  }

 private:
  SourceWriter out_;
  std::vector<std::string> arrows_;
  int count_ = 0;
};

class GraphArtist {
 public:
  explicit GraphArtist(Drawing& drawing) : drawing_(drawing) {}

  void draw(const Function& function) {
    drawing_.open_frame("@" + function.name);
    for (Value input : function.body.arguments()) boxes_[input] = box("input", input, kPort);
    draw(function.body);
    for (size_t i = 0; i < function.output_names.size(); ++i) {
      link(function.body.yields[i], drawing_.box("output " + function.output_names[i], kPort));
    }
    drawing_.close_frame();
  }

 private:
  int box(std::string_view what, Value value, std::string_view style = "") {
    const std::string name = value.name().empty() ? "" : " %" + value.name();
    return drawing_.box(strf("{}{}\n{}", what, name, value.type()), style);
  }

  void link(Value from, int to, std::string_view style = "") {
    drawing_.arrow(boxes_.at(from), to, style);
  }

  void draw(const Region& region) {
    for (const Node& node : region.nodes) node.is(kScan) ? draw_scan(node) : draw_op(node);
  }

  void draw_op(const Node& node) {
    int id = 0;
    if (node.is(kLoad) || node.is(kStore)) {
      const Value value = node.is(kLoad) ? node.result() : node.operand(0);
      id = drawing_.box(strf("{} @{}\n{}", node.op().name, node.text("global"), value.type()),
                        kPort);
    } else if (node.results().size() == 1) {
      id = box(node.op_name(), node.result(), node.is(kContract) ? kHeavy : "");
    } else {
      id = drawing_.box(node.op().name);
    }
    for (Value operand : node.operands) link(operand, id);
    for (Value result : node.results()) boxes_[result] = id;
  }

  void draw_scan(const Node& node) {
    const Region& body = *node.body;
    const auto carries = static_cast<size_t>(node.integer("carries"));
    drawing_.open_frame(strf("scan, {} steps{}", node.dim("steps"),
                             node.integer("reverse") != 0 ? " in reverse" : ""));
    for (Value argument : body.arguments()) {
      const int id = box(argument.index() < carries ? "carry" : "slice", argument, kPort);
      link(node.operand(argument.index()), boxes_[argument] = id);
    }
    draw(body);
    for (size_t i = 0; i < body.yields.size(); ++i) {
      const int id = box(i < carries ? "next" : "emit", node.result(i), kPort);
      link(body.yields[i], boxes_[node.result(i)] = id);
      if (i >= carries) continue;
      link(node.result(i), boxes_.at(body.arguments()[i]), " [style=dashed, constraint=false]");
    }
    drawing_.close_frame();
  }

  Drawing& drawing_;
  std::unordered_map<Value, int> boxes_;
};

class ProgramArtist {
 public:
  ProgramArtist(Drawing& drawing, const Memory& memory) : drawing_(drawing), memory_(memory) {}

  void draw(std::string_view title, const std::vector<Command>& commands) {
    drawing_.open_frame(title);
    for (const Command& command : commands) {
      if (const auto* loop = std::get_if<Loop>(&command.action)) {
        draw(strf("{}, {}", command.label, counted(loop->count.bound(), "step")), loop->body);
      } else {
        draw(command);
      }
    }
    drawing_.close_frame();
  }

 private:
  void draw(const Command& command) {
    const bool is_kernel = std::holds_alternative<Launch>(command.action);
    const int id = drawing_.box(command.label, is_kernel ? "" : kHeavy);
    for (const BufferId buffer : command.reads) {
      if (buffer == Memory::kFaultBuffer) continue;
      const Buffer& read = memory_.buffers[buffer];
      if (!writers_.contains(buffer)) writers_[buffer] = {drawing_.box(read.name, kPort)};
      for (const int writer : writers_[buffer]) {
        drawing_.arrow(writer, id, strf(" [label={}]", escaped(byte_count(read.bytes))));
      }
    }
    for (const BufferId buffer : command.writes) writers_[buffer].push_back(id);
  }

  Drawing& drawing_;
  const Memory& memory_;
  std::map<BufferId, std::vector<int>> writers_;
};

}  // namespace

std::string to_dot(const Module& module) {
  Drawing drawing;
  for (const Function& function : module.functions) GraphArtist(drawing).draw(function);
  return drawing.finish();
}

std::string to_dot(const Program& program) {
  Drawing drawing;
  for (const Entry& entry : program.entries) {
    if (entry.name == kRefreshFunction) continue;
    ProgramArtist(drawing, program.memory).draw("@" + entry.name, entry.commands);
  }
  return drawing.finish();
}

}  // namespace lmc
