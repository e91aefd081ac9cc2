"""Loads that run some trips ahead of their loop."""
