"""Times calls of C functions from a loop in C, so that Python's own time does not count."""

import ctypes
import os
import subprocess
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any


@dataclass
class Call:
    """A function that takes pointers and sizes, and returns 0 for success."""

    function: Any
    arguments: Sequence[Any]
    result: str = "void*"

    def source(self) -> str:
        def pointer(x: Any) -> str:
            return f"(void*){ctypes.cast(x, ctypes.c_void_p).value or 0}u"

        kind = f"{self.result} (*)({', '.join('void*' for _ in self.arguments)})"
        return f"(({kind}){pointer(self.function)})({', '.join(map(pointer, self.arguments))})"


def build_library(source: Path) -> ctypes.CDLL:
    library = source.with_suffix(".so")
    options = ["-O2", "-march=native", "-fno-math-errno", "-fPIC", "-shared"]
    subprocess.run([os.environ.get("CC", "cc"), *options, source, "-o", library], check=True)
    return ctypes.CDLL(str(library))


class Loop:
    """Repeats some calls. It keeps their arguments alive."""

    def __init__(self, calls: Sequence[Call], source: Path) -> None:
        self.calls = calls
        body = "".join(f"if ({call.source()}) return 1;\n" for call in calls)
        source.write_text(f"int repeat(int count) {{ while (count--) {{\n{body}}} return 0; }}\n")
        self.library = build_library(source)

    def seconds(self, count: int) -> float:
        """The mean CPU time of a pass."""
        start = time.process_time()
        if self.library.repeat(count):
            raise RuntimeError("a timed call failed")
        return (time.process_time() - start) / count
