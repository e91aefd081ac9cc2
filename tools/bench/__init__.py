"""Measures naiad beside PyTorch and Triton, and judges each ratio against its target."""
