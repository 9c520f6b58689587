"""Recurrences in PyTorch, compiled. docs/pytorch.md is the guide."""

import torch

if torch.__version__ < (2, 11):
    raise ImportError(f"lmc.torch needs PyTorch 2.11 or later, not {torch.__version__}")

from lmc.torch._layers import GRU, LSTM, RNN, convert
from lmc.torch._recurrent import Recurrent
from lmc.torch._running.explain import explain
from lmc.torch._scan import scan

__all__ = ["GRU", "LSTM", "RNN", "Recurrent", "convert", "explain", "scan"]
