#pragma once

#include <map>
#include <string>
#include <vector>

namespace lmc {

/// The elements of a tensor of any type, in row-major order.
using Elements = std::vector<double>;
using NamedElements = std::map<std::string, Elements>;

/// Runs a module. As in the runtime, inputs, outputs and globals are known by name and last
/// between calls.
class Executor {
 public:
  virtual ~Executor() = default;

  virtual void write(const std::string& tensor, const Elements& elements) = 0;
  virtual void run(const std::string& entry) = 0;
  virtual Elements read(const std::string& tensor) = 0;
};

}  // namespace lmc
