"""Utilities for the authors of kernels."""
