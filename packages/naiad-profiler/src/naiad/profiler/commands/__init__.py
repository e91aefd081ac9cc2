"""The subcommands that the profiler adds to `naiad`."""
