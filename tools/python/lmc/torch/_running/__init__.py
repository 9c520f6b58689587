"""Runs a recorded function on PyTorch's tensors, forward and backward."""
