"""Kernels for Triton to compile. Only `compile_worker` imports them."""
