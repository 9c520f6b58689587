"""Recurrences in PyTorch, compiled. docs/pytorch.md is the guide."""

from lmc.torch._layers import GRU, LSTM, RNN, convert
from lmc.torch._recurrent import Recurrent
from lmc.torch._running.explain import explain
from lmc.torch._scan import scan

__all__ = ["GRU", "LSTM", "RNN", "Recurrent", "convert", "explain", "scan"]
