"""Runs Triton's own tests on naiad, from a checkout outside the project."""
