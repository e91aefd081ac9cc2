"""Code that runs around each launch while a profile is active."""

from naiad.profiler.hooks.hook import Hook
from naiad.profiler.hooks.launch import LaunchHook

__all__ = ["Hook", "LaunchHook"]
