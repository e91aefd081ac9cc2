"""What `naiad.tools` needs for NVIDIA GPUs."""
