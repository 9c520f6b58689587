"""Tensors in nested tuples, lists and dicts. PyTorch's own pytree is too slow for every call."""

from collections.abc import Hashable, Iterator
from typing import Any

from torch import Tensor

Spec = Hashable
LEAF = "*"


def flatten(tree: Any, leaves: list[Tensor], what: str) -> Spec:
    """Adds the tensors to `leaves`. Those of a dict come in the order of their keys."""
    if isinstance(tree, Tensor):
        leaves.append(tree)
        return LEAF
    if isinstance(tree, (tuple, list)):
        return type(tree), None, tuple([flatten(part, leaves, what) for part in tree])
    if isinstance(tree, dict):
        return dict, tuple(tree), tuple([flatten(tree[key], leaves, what) for key in sorted(tree)])
    if tree is None:
        return None
    raise TypeError(
        f"{what} must be tensors, or tuples, lists or dicts of them, not {type(tree).__name__}"
    )


def unflatten(spec: Any, leaves: Iterator[Any]) -> Any:
    if spec is None or spec == LEAF:
        return None if spec is None else next(leaves)
    kind, keys, specs = spec
    parts = [unflatten(each, leaves) for each in specs]
    if kind is dict:
        by_key = dict(zip(sorted(keys), parts, strict=True))
        return {key: by_key[key] for key in keys}
    return kind(*parts) if hasattr(kind, "_fields") else kind(parts)


def outline(spec: Any) -> Spec:
    """What two trees must share for their leaves to pair up."""
    if spec is None or spec == LEAF:
        return None if spec is None else LEAF
    _, keys, specs = spec
    return keys and tuple(sorted(keys)), tuple(outline(each) for each in specs)
