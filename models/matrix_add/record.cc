// Records c = a + b. run.c adds two matrices in pitched memory with it.
//
//   matrix_add add.fbs
//   lmc compile add.fbs
//   matrix_add_run add.plan
#include <iostream>

#include "compiler/builder/builder.h"
#include "compiler/formats/model_file.h"
#include "support/error.h"
#include "support/files.h"

namespace lmc {
namespace {

/// The model says nothing of layout: the plan takes any strides.
Module record() {
  Builder model;
  const Type matrix{DType::kF32, {model.dimension("rows", 3), model.dimension("columns", 3)}};
  model.entry_point("add", [&](EntryPoint& entry) {
    const Value a = entry.input("a", matrix);
    const Value b = entry.input("b", matrix);
    entry.output("c", a + b);
  });
  return model.finish();
}

}  // namespace
}  // namespace lmc

int main(int argc, char** argv) {
  if (argc != 2 || argv[1][0] == '-') {
    std::cerr << "usage: matrix_add MODEL.fbs\n";
    return 2;
  }
  try {
    lmc::write_file(argv[1], lmc::write_model(lmc::record()));
  } catch (const lmc::Error& error) {
    std::cerr << "matrix_add: error: " << error.what() << '\n';
    return 1;
  }
}
