// Records x'Ay twice: as a map and a reduction, and as two products.
//
//   three_argument_dot dot.fbs
//   lmrun call dot.fbs --entry map_reduce --inputs in.safetensors --outputs out.safetensors
#include <iostream>

#include "compiler/builder/builder.h"
#include "compiler/formats/model_file.h"
#include "support/error.h"
#include "support/files.h"

namespace lmc {
namespace {

/// sum(x[i] * A[i,j] * y[j]). As a column, x broadcasts along each row of A.
Value map_reduce(Value x, Value a, Value y) { return sum(reshape(x, {x.shape()[0], 1}) * a * y); }

/// x @ A @ y. The right side of a product is a matrix, so y becomes a column.
Value products(Value x, Value a, Value y) {
  return reshape(matmul(matmul(x, a), reshape(y, {y.shape()[0], 1})), {});
}

Module record() {
  Builder model;
  const Dim rows = model.dimension("rows", 1000);
  const Dim columns = model.dimension("columns", 1000);
  const auto add_entry = [&](const char* name, Value (*dot)(Value, Value, Value)) {
    model.entry_point(name, [&](EntryPoint& entry) {
      const Value x = entry.input("x", {DType::kF64, {rows}});
      const Value a = entry.input("A", {DType::kF64, {rows, columns}});
      const Value y = entry.input("y", {DType::kF64, {columns}});
      entry.output("dot", dot(x, a, y));
    });
  };
  add_entry("map_reduce", map_reduce);
  add_entry("products", products);
  return model.finish();
}

}  // namespace
}  // namespace lmc

int main(int argc, char** argv) {
  if (argc != 2 || argv[1][0] == '-') {
    std::cerr << "usage: three_argument_dot MODEL.fbs\n";
    return 2;
  }
  try {
    lmc::write_file(argv[1], lmc::write_model(lmc::record()));
  } catch (const lmc::Error& error) {
    std::cerr << "three_argument_dot: error: " << error.what() << '\n';
    return 1;
  }
}
