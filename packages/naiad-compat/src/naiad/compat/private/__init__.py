"""Modules that exist only under the alias: `triton._utils` is `_utils.py` here."""
