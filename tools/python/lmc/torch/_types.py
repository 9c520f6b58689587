"""PyTorch's element types and precision rules, in lmc's terms."""

from collections.abc import Collection, Iterable, Iterator

import torch
from torch import Tensor

from lmc._core import Dim, Error

Shape = list[int | Dim]

DTYPES = {
    "bool": torch.bool,
    "i32": torch.int32,
    "i64": torch.int64,
    "f16": torch.float16,
    "bf16": torch.bfloat16,
    "f32": torch.float32,
    "f64": torch.float64,
}
_NAMES = {dtype: name for name, dtype in DTYPES.items()}
# lmc has none of these. A scan computes them as int32, and wraps each result into its range.
SMALL_INTEGERS = {torch.uint8, torch.int8, torch.int16}


def stored_as(dtype: torch.dtype) -> str:
    if dtype not in _NAMES:
        raise Error(f"lmc has no {dtype}\n  to fix: use bool, int32, int64 or a float type")
    return _NAMES[dtype]


def computed_as(dtype: torch.dtype) -> str:
    """Floats of 16 bits are rounded only in matmuls and on their way out."""
    return "f32" if dtype in (torch.float16, torch.bfloat16) else passed_as(dtype)


def passed_as(dtype: torch.dtype) -> str:
    """Between a scan and its plan."""
    return "i32" if dtype in SMALL_INTEGERS else stored_as(dtype)


def widen_integers(tensors: Iterable[Tensor]) -> list[Tensor]:
    return [x.int() if x.dtype in SMALL_INTEGERS else x for x in tensors]


def narrow_integers(tensors: Iterable[Tensor], dtypes: Iterable[torch.dtype]) -> Iterator[Tensor]:
    pairs = zip(tensors, dtypes, strict=True)
    return (x.to(dtype) if dtype in SMALL_INTEGERS else x for x, dtype in pairs)


def autocast_dtype(device_type: str) -> torch.dtype | None:
    return torch.get_autocast_dtype(device_type) if torch.is_autocast_enabled(device_type) else None


def matmuls_allow_tf32() -> bool:
    return bool(torch.backends.cuda.matmul.fp32_precision == "tf32")


def layers_allow_tf32() -> bool:
    return bool(torch.backends.cudnn.rnn.fp32_precision == "tf32")


def precision_for(device: torch.device, matmuls: Collection[torch.dtype], allow_tf32: bool) -> str:
    """The coarsest that is as fine as PyTorch's for matmuls of all those types, but f64."""
    if device.type != "cuda" or not matmuls or torch.cuda.get_device_capability(device)[0] < 8:
        return "f32"
    if torch.float32 in matmuls and not allow_tf32:
        return "f32"
    # tf32 has the digits of f16, and the range of bf16.
    kinds = set(matmuls)
    return "tf32" if len(kinds) > 1 or torch.float32 in kinds else stored_as(kinds.pop())
