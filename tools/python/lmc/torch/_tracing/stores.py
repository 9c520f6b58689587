"""Takes back what a refused step has stored, since its tensors have no data."""

import contextlib
import functools
import types
from typing import Any

from lmc.torch._tracing.reads import MEMBERS, MOST_ITEMS, TRACING
from lmc.torch._tracing.tracer import is_stand_in

CACHE = type(functools.cache(len))


class Stores:
    """Copies of the dicts, lists and objects that the step's code can name, from before it ran."""

    def __init__(self) -> None:
        self._before: dict[int, tuple[Any, Any]] = {}
        self._misses: dict[Any, int] = {}  # of each functools cache

    def note(self, frame: types.FrameType) -> None:
        """At the start of each call. It runs none of the objects' own code, as isinstance would."""
        if f"{frame.f_globals.get('__name__')}.".startswith(TRACING):
            return
        names = *frame.f_code.co_names, *MEMBERS
        pending: list[Any] = [*frame.f_locals.values(), frame.f_globals]
        seen = set()
        while pending:
            thing = pending.pop()
            kind = type(thing)
            if id(thing) in seen or issubclass(kind, types.ModuleType | type):
                continue
            seen.add(id(thing))
            if kind is CACHE:
                self._misses.setdefault(thing, thing.cache_info().misses)
            elif kind in (dict, list):
                if id(thing) not in self._before and len(thing) <= MOST_ITEMS:
                    self._before[id(thing)] = thing, thing.copy()
                if kind is dict:
                    pending += [thing[name] for name in names if name in thing]
            elif kind.__dictoffset__:
                with contextlib.suppress(AttributeError):  # A TypeVar hides its dict.
                    pending.append(object.__getattribute__(thing, "__dict__"))

    def undo(self, names: set[str]) -> None:
        """Beside a stand-in, the names that the step uses go back too, as a flag that it has run.
        All else stays, since a step may import modules."""
        spoilt = [
            (now, before)
            for now, before in self._before.values()
            if any(map(_holds_stand_in, now.values() if type(now) is dict else now))
        ]
        for now, before in spoilt:
            if type(now) is list:
                now[:] = before
                continue
            for key in [key for key, x in now.items() if key in names or _holds_stand_in(x)]:
                if key in before:
                    now[key] = before[key]
                else:
                    del now[key]
        for cache, misses in self._misses.items():
            if cache.cache_info().misses != misses:
                cache.cache_clear()


def _holds_stand_in(thing: Any) -> bool:
    if type(thing) is dict:
        return any(map(is_stand_in, thing.values()))
    return any(map(is_stand_in, thing if issubclass(type(thing), tuple | list) else [thing]))
