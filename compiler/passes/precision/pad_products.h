#pragma once

#include "compiler/ir/module.h"

namespace lmc {

/// Pads the operands of products of this type with zeros, so that their rows are aligned in memory.
/// The pass does this for the type that the precision sends to tensor cores.
///
///   x[700,650] @ w[650,650]   becomes   slice(pad(x)[700,704] @ pad(w)[704,704])
///
/// cuBLAS's best kernels, which are three times as fast, need multiples of 16 bytes. Rows of 16-bit
/// copies grow by up to 30% toward whole cache lines, so that a tile's row is one request, not two.
/// Padding costs no kernel: the one that makes an operand writes it into a wider buffer, whose
/// margin stays zero, and the slice is a view.
///
/// A persistent kernel takes any width, and a product of one row gains nothing past 16 bytes. Their
/// weights become a slice of the same padded tensor.
void pad_products(Function& function, DType dtype);

}  // namespace lmc
