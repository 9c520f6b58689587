"""Runs the named tests for CTest, or skips them where PyTorch is not installed."""

import importlib.util
import sys

import harness

if __name__ == "__main__":
    sys.exit(harness.main() if importlib.util.find_spec("torch") else harness.SKIPPED)
