#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "compiler/backends/source_writer.h"
#include "compiler/backends/tiled_matmul.h"
#include "compiler/kernel/command.h"

namespace lmc::cpu {

/// A kernel that does the work of several commands in turn. It lies in no loop of the runtime's.
class Routine final : public OwnKernel {
 public:
  using AddProduct = std::function<void(const Product&)>;

  /// A launch, a loop or a product.
  void add(const Command& command, const AddProduct& add_product);
  void pack(const TiledMatmul& x, BufferId panels);
  /// Without panels, it reads b in place.
  void multiply(const TiledMatmul& x, std::optional<BufferId> panels);

  /// As all that the routine does, a loop of launches and loops whose iterations are the kernel's
  /// tasks. The body's temporaries grow, so that each task has its own.
  void add_tasks(const Loop& loop, Memory& memory);

  /// Makes it the command's action, and adds to what that reads and writes.
  void become(Command& command) &&;

  /// A CPU runs commands in turn, so nothing asks.
  double microseconds(const CompileOptions& /*options*/) const override { return 0; }
  KernelSource write(const History& history, Memory& memory,
                     const CompileOptions& options) const override;

 private:
  enum class Access { kRead, kWrite };

  void launch(const Launch::Part& part);
  void repeat(const std::string& begin, const std::string& end, const Loop& loop,
              const AddProduct& add_product);
  std::string pointer(const Address& address, DType dtype, Access access);
  /// To matrix i of a batch.
  std::string pointer(const Address& first, int64_t stride, Access access);
  /// Defines a function of these parameters and this body, and returns its name.
  std::string function(const std::string& text);

  std::optional<Dim> tasks_;
  std::vector<Argument> arguments_;  ///< one for each buffer, so that none aliases another
  Buffers divided_;                  ///< those of which each outermost iteration has its own part
  std::map<BufferId, Formula> private_bytes_;
  std::string functions_;
  int function_count_ = 0;
  int depth_ = 0;
  SourceWriter body_{1};
};

}  // namespace lmc::cpu
