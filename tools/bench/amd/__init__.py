"""Compares naiad's code for an AMD GPU with Triton's, without a GPU."""
