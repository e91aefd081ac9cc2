"""What the AMD backend adds to `naiad.tools`."""
