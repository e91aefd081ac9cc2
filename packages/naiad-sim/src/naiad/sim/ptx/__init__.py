"""Parses PTX and translates it into the engine's instruction set."""
