"""What the runtime calls, through the entry point `naiad.tools`."""

from naiad.backends.compiler import source_digest
from naiad.profiler.benchmarks import kernel_times
from naiad.profiler.instrumentation.rewriting import instrument
from naiad.profiler.recording.probes import probe

__all__ = ["instrument", "kernel_times", "probe", "version"]


def version() -> str:
    """Changes whenever `instrument` may give other code."""
    return source_digest("naiad.profiler.instrumentation")
