"""Safetensors files of floats, read and written without lmc's own code."""

import json
import struct
from array import array
from collections.abc import Sequence
from typing import NamedTuple


class Tensor(NamedTuple):
    shape: list[int]
    values: Sequence[float]


def parse(content: bytes) -> dict[str, Tensor]:
    (size,) = struct.unpack_from("<Q", content)
    header, data = json.loads(content[8 : 8 + size]), content[8 + size :]
    header.pop("__metadata__", None)
    codes = {"F32": "f", "F64": "d"}
    return {
        name: Tensor(at["shape"], array(codes[at["dtype"]], data[slice(*at["data_offsets"])]))
        for name, at in header.items()
    }


def serialize(tensors: dict[str, Tensor], metadata: dict[str, str] | None = None) -> bytes:
    header, data = {"__metadata__": metadata} if metadata else {}, b""
    for name, (shape, values) in tensors.items():
        start = len(data)
        data += array("f", values).tobytes()
        header[name] = {"dtype": "F32", "shape": shape, "data_offsets": [start, len(data)]}
    text = json.dumps(header).encode()
    text += b" " * (-len(text) % 8)
    return struct.pack("<Q", len(text)) + text + data
