"""What an `Autotuner` does for a key that it has not seen."""
