"""Compares naiad's code for an NVIDIA GPU with Triton's, without a GPU."""
