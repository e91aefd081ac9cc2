"""Copies by an engine such as TMA, and the warps that start them."""
