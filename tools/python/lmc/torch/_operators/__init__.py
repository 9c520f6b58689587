"""How PyTorch's operators are written with lmc's builder. Each file adds to one table."""

from lmc.torch._operators import (
    bits,
    chance,
    convolution,
    division,
    elementwise,
    entropies,
    indexing,
    linalg,
    matrix_functions,
    movement,
    reductions,
    special,
)
from lmc.torch._operators.decompositions import decomposition_of, is_in_table
from lmc.torch._operators.table import OPERATORS, Call

__all__ = ["OPERATORS", "Call", "decomposition_of", "is_in_table"]
del bits, chance, convolution, division, elementwise, entropies, indexing
del linalg, matrix_functions, movement, reductions, special
