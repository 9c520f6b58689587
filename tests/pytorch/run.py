"""Runs the named tests for CTest, or skips them where there is no PyTorch that lmc.torch takes."""

import sys

import harness

try:
    import torch
except ModuleNotFoundError:
    torch = None

if __name__ == "__main__":
    sys.exit(harness.main() if torch and torch.__version__ >= (2, 11) else harness.SKIPPED)
