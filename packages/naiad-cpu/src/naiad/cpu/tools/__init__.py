"""What `naiad.tools` needs for the CPU."""
