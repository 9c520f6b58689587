"""What the benchmark measures: the models, how each peer runs them, and the comparisons."""

from dataclasses import dataclass, replace
from typing import NamedTuple

VOCAB = 10_000


class Recipe(NamedTuple):
    hidden: int
    steps: int
    dropout: float
    clip: float
    init: float


RECIPES = {
    "small": Recipe(200, 20, 0.0, 5.0, 0.1),
    "medium": Recipe(650, 35, 0.5, 5.0, 0.05),
    "large": Recipe(1500, 35, 0.65, 10.0, 0.04),
}
CELLS_WITH_PEERS = ["lstm", "gru", "layer-norm-lstm"]
OTHER_CELLS = [
    "peephole-lstm",
    "projected-lstm",
    "zoneout-lstm",
    "mogrifier-lstm",
    "slstm",
    "gru-reset-before",
    "elman",
    "min-gru",
    "mamba",
    "mamba2",
    "gla",
    "gated-delta",
    "rwkv7",
    "mlstm",
]

TRAINING = "train_step"
# The entry points for inference, which run at batch 1, and the tokens that one call takes.
TOKENS_PER_CALL = {"evaluate": 500, "predict": 1}

# For each of lmc's precisions, those that a peer may use against it.
RIVAL_PRECISIONS = {
    "bf16": ["f32", "tf32", "bf16", "f16"],
    "tf32": ["f32", "tf32"],
    "f32": ["f32"],
}

PEERS = {
    "torch-eager": "PyTorch, eager",
    "torch-graph": "PyTorch, CUDA graph",
    "torch-compiled": "PyTorch, torch.compile and CUDA graph",
    "jax": "JAX, scan",
    "jax-unrolled": "JAX, scan unrolled",
    "torch-padded": "PyTorch, CUDA graph, hidden size padded to 16",
}
# It runs a wider model, so it is shown but is never the fastest peer.
ANOTHER_MODEL = "torch-padded"
TORCH_GRAPH = ("torch-graph", ANOTHER_MODEL)


@dataclass(frozen=True)
class Job:
    """One entry point to time. `runner` is "lmc" or a key of PEERS."""

    runner: str
    size: str
    cell: str = "lstm"
    batch: int = 20
    precision: str = "bf16"
    device: str = "cuda"
    entry: str = TRAINING

    def __str__(self) -> str:
        work = f"batch {self.batch}" if self.entry == TRAINING else self.entry
        return f"{self.runner} {self.size} {self.cell} {work} {self.precision}"


@dataclass(frozen=True)
class Result:
    """The time of one call, or the reason that there is none."""

    ms: float | None = None
    device_name: str = ""
    error: str = ""


@dataclass(frozen=True)
class Comparison:
    """lmc's job against the fastest of these peers or, with none, against lmc's own LSTM."""

    title: str
    case: Job
    peers: tuple[str, ...] = ()

    @property
    def own_lstm(self) -> Job:
        return replace(self.case, cell="lstm")


def all_comparisons() -> list[Comparison]:
    def each_size(title: str, case: Job, peers: tuple[str, ...]) -> list[Comparison]:
        return [Comparison(f"{title}, {s}", replace(case, size=s), peers) for s in RECIPES]

    step, every_peer = Job("lmc", "medium"), tuple(PEERS)
    return [
        *each_size("training step", step, every_peer),
        Comparison("layer-norm-lstm, medium", replace(step, cell="layer-norm-lstm"), every_peer),
        Comparison("gru, medium", replace(step, cell="gru"), TORCH_GRAPH),
        *(Comparison(f"{cell}, medium", replace(step, cell=cell)) for cell in OTHER_CELLS),
        *each_size("batch 128", replace(step, batch=128), TORCH_GRAPH),
        *each_size("tf32", replace(step, precision="tf32"), TORCH_GRAPH),
        *each_size("batch-1 evaluation", replace(step, batch=1, entry="evaluate"), TORCH_GRAPH),
        *each_size("one token", replace(step, batch=1, entry="predict"), TORCH_GRAPH),
    ]


def peer_precisions(peer: str, case: Job) -> list[str]:
    """The precisions in which a peer runs against one of lmc's jobs; none if it cannot."""
    if case.cell not in CELLS_WITH_PEERS:
        return []
    if case.device == "cpu":
        return [case.precision] if peer == "torch-eager" else []
    rivals = RIVAL_PRECISIONS[case.precision]
    no_more_exact = rivals[rivals.index(case.precision) :]
    if peer == "torch-graph":
        return rivals if case.entry == TRAINING else no_more_exact
    if peer == "torch-padded":
        return no_more_exact
    if peer == "torch-compiled" and case.cell != "layer-norm-lstm":
        return []
    # JAX's f32 products use tf32 on a GPU, and its program has no GRU.
    if peer.startswith("jax") and (case.precision == "f32" or case.cell == "gru"):
        return []
    return [case.precision]


def rivals_of(case: Job, peers: list[str]) -> list[Job]:
    return [
        replace(case, runner=peer, precision=precision)
        for peer in PEERS
        if peer in peers
        for precision in peer_precisions(peer, case)
    ]
