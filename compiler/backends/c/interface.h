// What a caller of the C sees: its names, and the header that declares them.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "compiler/kernel/program.h"

namespace lmc::c {

struct Interface {
  /// A parameter of a run function, or a member of the state's struct.
  struct Array {
    std::string name;
    const Tensor* tensor;

    int64_t elements() const { return tensor->type.elements().extent(); }
  };

  struct Run {
    std::string name;
    const Entry* entry;
    std::vector<Array> inputs;
    std::vector<Array> outputs;
  };

  /// It refers to the program.
  Interface(const Program& program, std::string prefix);

  /// "int amp_run_forward(amp_state* state, const float in_x[64], float out_y[64])"
  std::string signature(const Run& run) const;
  /// `workspace` declares the struct's other members.
  std::string header(const std::vector<std::string>& workspace) const;

  std::string prefix;
  std::vector<Array> states;
  std::vector<Run> runs;
};

}  // namespace lmc::c
