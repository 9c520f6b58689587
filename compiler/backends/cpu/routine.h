#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "compiler/backends/source_writer.h"
#include "compiler/backends/tiled_matmul.h"
#include "compiler/kernel/command.h"

namespace lmc::cpu {

/// A kernel of one task, which does the work of several commands in turn. It lies in no loop of the
/// runtime's, and all its extents are numbers.
class Routine final : public OwnKernel {
 public:
  explicit Routine(double microseconds) : microseconds_(microseconds) {}

  void run(const Launch::Part& part);
  void pack(const TiledMatmul& x, BufferId panels);
  /// Without panels, it reads b in place.
  void multiply(const TiledMatmul& x, std::optional<BufferId> panels);
  void repeat(int64_t count, const std::function<void()>& add_body);

  /// Makes it the command's action, and adds to what that reads and writes.
  void become(Command& command) &&;

  double microseconds(const CompileOptions& /*options*/) const override { return microseconds_; }
  KernelSource write(const History& history, Memory& memory,
                     const CompileOptions& options) const override;

 private:
  enum class Access { kRead, kWrite };

  std::string pointer(const Address& address, DType dtype, Access access);
  /// To matrix i of a batch.
  std::string pointer(const Address& first, int64_t stride, Access access);
  /// Defines a function of these parameters and this body, and returns its name.
  std::string function(const std::string& text);

  double microseconds_;
  std::vector<Argument> arguments_;  ///< one for each buffer, so that none aliases another
  std::string functions_;
  int function_count_ = 0;
  int depth_ = 0;
  SourceWriter body_{1};
};

}  // namespace lmc::cpu
