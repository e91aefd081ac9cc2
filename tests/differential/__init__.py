"""Compares the passes and the backends with the evaluator, on kernels built at the IR level."""
