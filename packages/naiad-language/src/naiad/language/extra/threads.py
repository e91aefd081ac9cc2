"""The size of a program on a GPU."""

from naiad.language.context import Builtin, current


@Builtin
def num_warps() -> int:
    """The `num_warps` that the kernel is compiled with."""
    return current().options.num_warps


@Builtin
def num_threads() -> int:
    """The threads in `num_warps` warps."""
    options = current().options
    return options.num_warps * int(getattr(options.target, "warp_size", 32))
