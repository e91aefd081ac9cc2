"""The parts of `naiad.tools.compile` and `naiad.tools.link` that write and build C."""
