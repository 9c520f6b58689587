#pragma once

#include <lmc/runtime.h>

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

namespace lmc {

enum class Where { kHost, kGpu, kPageLocked };

Where where_tensors_lie(const lmc_plan& plan);

/// A block of memory of a caller's own. It starts at a multiple of 256 bytes, and its contents are
/// undefined.
class CallerMemory {
 public:
  CallerMemory(Where where, int64_t bytes);

  char* data() const { return data_.get(); }
  int64_t size() const { return size_; }
  lmc_memory kind() const { return where_ == Where::kGpu ? LMC_DEVICE : LMC_HOST; }

  /// Both have finished when they return. Wait for the instance first.
  void write(int64_t offset, std::string_view bytes) const;
  std::string read(int64_t offset, int64_t bytes) const;

 private:
  Where where_;
  int64_t size_;
  std::shared_ptr<char> data_;
};

}  // namespace lmc
