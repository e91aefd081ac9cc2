"""Reduces a kernel to the ops and sizes that the other passes know."""
