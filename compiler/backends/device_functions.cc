#include "compiler/backends/device_functions.h"

#include <functional>

#include "compiler/ir/op_def.h"
#include "compiler/kernel/literal.h"
#include "support/format.h"

namespace lmc {
namespace {

std::vector<const OpDef*> ops_with_functions() {
  std::vector<const OpDef*> ops = all_ops();
  std::erase_if(ops, [](const OpDef* op) { return !op->function.is_defined(); });
  return ops;
}

std::string signature(const OpDef& op, DType dtype) {
  const std::string type = type_name(dtype);
  return strf("LMC_INLINE {0} {1}_({0} x{2})", type, op.name,
              op.arity() == 2 ? strf(", {} y", type) : "");
}

std::string library_call(const OpDef& op, DType dtype, std::string_view prefix) {
  return strf("return {}{}{}({});", prefix, op.function.library, dtype == DType::kF32 ? "f" : "",
              op.arity() == 2 ? "x, y" : "x");
}

// All are declared first, since one may call another.
std::string define_all(const std::function<std::string(const OpDef&, DType)>& body_of,
                       std::initializer_list<DType> dtypes = {DType::kF32, DType::kF64}) {
  std::string declarations;
  std::string definitions;
  for (const OpDef* op : ops_with_functions()) {
    for (const DType dtype : dtypes) {
      declarations += signature(*op, dtype) + ";\n";
      definitions += strf("{} {{{}}}\n", signature(*op, dtype), body_of(*op, dtype));
    }
  }
  return strf("\n{}\n{}\n", declarations, definitions);
}

std::string cpu_body(const OpDef& op, DType dtype) {
  const DeviceFunction& function = op.function;
  if (dtype == DType::kF32 && !function.cpu_f32.empty()) return std::string(function.cpu_f32);
  if (!function.formula.empty()) return std::string(function.formula);
  return library_call(op, dtype, "__builtin_");
}

std::string outlined_copies() {
  std::string copies;
  std::vector<std::string> names;
  for (const OpDef* op : ops_with_functions()) {
    const bool is_one_call = op->function.cpu_f32.empty() && op->function.formula.empty();
    if (is_one_call || op->arity() != 1) continue;
    copies += strf("LMC_OUTLINE({}_)\n", op->name);
    names.push_back(strf("outlined::{}_", op->name));
  }
  return strf("namespace outlined {{\n{}}}\n#define LMC_USE_OUTLINED using {}\n\n", copies,
              join(names, ", "));
}

}  // namespace

std::string cpu_functions() { return define_all(cpu_body) + outlined_copies(); }

std::string f32_cpu_functions() { return define_all(cpu_body, {DType::kF32}); }

std::string cuda_functions(bool has_fast_math) {
  return define_all([has_fast_math](const OpDef& op, DType dtype) {
    const DeviceFunction& function = op.function;
    if (has_fast_math && dtype == DType::kF32 && !function.cuda_fast.empty()) {
      return std::string(function.cuda_fast);
    }
    if (dtype == DType::kF32 && !function.cuda_f32.empty()) return std::string(function.cuda_f32);
    return function.library.empty() ? std::string(function.formula) : library_call(op, dtype, "");
  });
}

}  // namespace lmc
