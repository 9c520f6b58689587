"""What PyTorch's own Python code would check or keep, if a step's tensors had values."""

import contextlib
import types
from collections.abc import Callable, Iterator
from typing import Any

from torch.distributions import Distribution
from torch.distributions.utils import lazy_property
from torch.nn.utils.prune import BasePruningMethod
from torch.nn.utils.spectral_norm import SpectralNorm
from torch.nn.utils.weight_norm import WeightNorm

from lmc.torch._tracing.reads import is_trusted

# Code that derives a tensor from an object and keeps it there. From its locals: object and name.
DERIVES: dict[types.CodeType, Callable[..., tuple[Any, str]]] = {
    lazy_property.__get__.__code__: lambda self, instance, **_: (instance, self.wrapped.__name__),
    WeightNorm.__call__.__code__: lambda self, module, **_: (module, self.name),
    SpectralNorm.__call__.__code__: lambda self, module, **_: (module, self.name),
    BasePruningMethod.__call__.__code__: lambda self, module, **_: (module, self._tensor_name),
}


class DerivedAttributes:
    """Such as a weight under weight_norm. A trace must leave none of its tensors in them."""

    def __init__(self) -> None:
        self._before: list[tuple[Any, str, Any]] = []

    def note(self, frame: types.FrameType) -> None:
        """At the start of each call."""
        if find := DERIVES.get(frame.f_code):
            owner, name = find(**frame.f_locals)
            if owner is not None:
                self._before.append((owner, name, vars(owner).get(name)))

    def restore(self) -> None:
        for owner, name, value in reversed(self._before):
            if value is None:
                vars(owner).pop(name, None)
            else:
                setattr(owner, name, value)


def sets_the_seed(frame: types.FrameType) -> bool:
    """PyTorch itself sets a state only to put it back, as torch.compile and fork_rng do."""
    if frame.f_globals.get("__name__") not in ("torch.random", "torch.cuda.random"):
        return False
    name, caller = frame.f_code.co_name, frame.f_back
    is_users = caller is not None and not is_trusted(caller.f_globals.get("__name__"))
    return name.startswith("manual_seed") or (name.startswith("set_rng_state") and is_users)


@contextlib.contextmanager
def without_checks_of_distributions() -> Iterator[None]:
    """They branch on their arguments' values."""
    usual = Distribution._validate_args
    Distribution.set_default_validate_args(False)
    try:
        yield
    finally:
        Distribution.set_default_validate_args(usual)
