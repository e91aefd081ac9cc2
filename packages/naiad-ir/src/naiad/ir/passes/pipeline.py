"""The order of the neutral passes."""

from collections.abc import Callable, Collection

from naiad.ir.core import Function
from naiad.ir.errors import InternalError, NaiadError
from naiad.ir.passes import common_ops, dead_code, fusion, hoisting, simplification, widening

Pass = Callable[[Function], None]

PIPELINE: tuple[Pass, ...] = (
    # First, because folding wraps constants and removes the casts at which widening stops.
    widening.widen_offsets,
    simplification.simplify,
    # Before merging, so that two loops share what they hoist.
    hoisting.hoist_invariants,
    common_ops.eliminate_common_ops,
    dead_code.eliminate_dead_code,
    # Last, because it counts uses: a product that is written twice must round alike both times.
    fusion.fuse_multiply_add,
)


def run_pass(step: Pass, function: Function) -> None:
    """Run `step`. If it crashes, the error names it."""
    try:
        step(function)
    except NaiadError:
        raise
    except Exception as crash:
        raise InternalError(
            f"the pass `{step.__name__}` failed on `{function.name}`, which is a bug in naiad:"
            f" {type(crash).__name__}: {crash}"
        ) from crash


def optimize(
    function: Function,
    *,
    fuse_multiply_add: bool = True,
    wide_offsets: bool = False,
    disabled: Collection[str] = (),
) -> None:
    """Run the pipeline, except the passes that `disabled` names."""
    names = [step.__name__ for step in PIPELINE]
    for name in disabled:
        if name not in names:
            raise ValueError(f"there is no pass `{name}`; the passes are {', '.join(names)}")
    wanted = {"fuse_multiply_add": fuse_multiply_add, "widen_offsets": wide_offsets}
    for name, step in zip(names, PIPELINE, strict=True):
        if wanted.get(name, True) and name not in disabled:
            run_pass(step, function)
