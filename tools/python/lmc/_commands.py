"""Recording, compiling and training, all in this process; and the package's two programs."""

import json
import os
import signal
import sys
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NoReturn

from lmc._core import Layer, Model, Plan, Value, _compile, _record_stock_model, _train

Cell = Callable[[Layer], Value]
PathLike = str | os.PathLike[str]

PROGRAMS = Path(__file__).parent / "bin"


def new(name: str, /, *, cell: Cell | str | None = None, **settings: object) -> Model:
    """A stock recipe, as from `lmc new`, with `--set`'s keys. The cell may be a function."""
    if isinstance(cell, str):
        settings["cell"], cell = cell, None
    return _record_stock_model(name, {key: _text(value) for key, value in settings.items()}, cell)


def compile(model: Model | PathLike, /, output: PathLike | None = None, **options: object) -> Plan:
    """Does what `lmc compile` does. The plan is kept as a file if `output` names one.

    Options are the command's: `target="cpu"`, `dim={"batch": 8}`, `inference=True`, ...
    """
    return compile_for(0, model, {"output": output or None, **options})


def compile_for(gpu: int, model: Model | PathLike, options: Mapping[str, object]) -> Plan:
    """`gpu` is the one to compile for, unless the target is the CPU or names a GPU."""
    return _compile(*_arguments(model, options), gpu)


def train(model: Model | PathLike | None = None, /, **options: object) -> dict[str, Any]:
    """Does what `lmrun train` does, and returns its figures.

    Options are the command's: `data="texts"`, `out="run"`, `max_steps=100`, `set={"lr": 0.1}`, or
    with no model `resume="run"`. Ctrl-C saves a checkpoint, and then raises KeyboardInterrupt.
    """
    with _termination_deferred():
        return dict(json.loads(_train(*_arguments(model, options))))


def become_lmc() -> NoReturn:
    _become("lmc")


def become_lmrun() -> NoReturn:
    _become("lmrun")


def _become(program: str) -> NoReturn:
    for ignored_by_python in signal.SIGPIPE, signal.SIGXFSZ:
        signal.signal(ignored_by_python, signal.SIG_DFL)
    os.execv(PROGRAMS / program, [program, *sys.argv[1:]])


def _text(value: object) -> str:
    if isinstance(value, os.PathLike):
        return str(os.fspath(value))
    return str(value).lower() if isinstance(value, bool) else str(value)


def _flags(options: Mapping[str, object]) -> list[str]:
    """True gives the bare flag, and a list or a dict gives it once for each item."""
    words = []
    for name, value in options.items():
        flag = "--" + name.replace("_", "-")
        if isinstance(value, Mapping):
            words += [f"{flag}={key}={_text(item)}" for key, item in value.items()]
        elif isinstance(value, list | tuple):
            words += [f"{flag}={_text(item)}" for item in value]
        elif value is True:
            words.append(flag)
        elif value is not None and value is not False:
            words += [flag, _text(value)]
    return words


def _arguments(
    model: Model | PathLike | None, options: Mapping[str, object]
) -> tuple[list[bytes], Model | None]:
    """The command's words, and the model if it is no file."""
    recorded = model if isinstance(model, Model) else None
    names = [] if model is None else ["the model" if recorded else _text(model)]
    names = [f"./{name}" if name.startswith("-") else name for name in names]
    return [os.fsencode(word) for word in names + _flags(options)], recorded


class _Terminated(BaseException):
    """SIGTERM has arrived."""


@contextmanager
def _termination_deferred() -> Iterator[None]:
    """Where SIGTERM would end the process, it first lets a run save its checkpoint."""
    is_main = threading.current_thread() is threading.main_thread()
    if not is_main or signal.getsignal(signal.SIGTERM) != signal.SIG_DFL:
        yield
        return

    def unwind(*_: object) -> NoReturn:
        raise _Terminated

    signal.signal(signal.SIGTERM, unwind)
    try:
        yield
    except _Terminated:
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        signal.raise_signal(signal.SIGTERM)
        raise
    finally:
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
