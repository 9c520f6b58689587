"""Measures a call that works on PyTorch's tensors on a GPU."""

import statistics
import time
from collections.abc import Callable, Sequence

import torch
from torch import Tensor

Call = Callable[[], object]
LAPS = 5
LAP_MS = 50


def milliseconds(call: Call) -> float:
    """The median over laps of calls in a row."""

    def lap(calls: int) -> float:
        torch.cuda.synchronize()
        start = time.perf_counter()
        for _ in range(calls):
            call()
        torch.cuda.synchronize()
        return (time.perf_counter() - start) * 1e3 / calls

    lap(1)
    calls = 1 + int(LAP_MS / lap(2))
    return statistics.median(lap(calls) for _ in range(LAPS))


def host_milliseconds(call: Call) -> float:
    """What it takes to enqueue on an idle GPU. No call can take less, however fast the GPU."""
    seconds = []
    for _ in range(201):
        torch.cuda.synchronize()
        start = time.perf_counter()
        call()
        seconds.append(time.perf_counter() - start)
    return 1e3 * statistics.median(seconds)


def peak_megabytes(call: Call) -> float:
    """Beyond what was allocated before the call."""
    # Autograd's own thread may let go of the first call's gradients only during the second.
    with torch.autograd.set_multithreading_enabled(False):
        call()
        torch.cuda.reset_peak_memory_stats()
        before = torch.cuda.memory_allocated()
        call()
    return float(torch.cuda.max_memory_allocated() - before) / 2**20


def graphed(call: Call) -> Call:
    """The current stream must not be the default one, which cannot be captured."""
    call()
    call()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph, stream=torch.cuda.current_stream()):
        call()
    return lambda: (graph.replay(), call)  # The graph reads the tensors that the call holds.


def worst_error(results: Sequence[Tensor], exact: Sequence[Tensor]) -> float:
    pairs = zip(results, exact, strict=True)
    errors = [(a.double() - b).norm() / b.norm().clamp_min(1e-30) for a, b in pairs]
    return float(torch.stack(errors).max())
