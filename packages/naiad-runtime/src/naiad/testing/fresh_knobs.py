"""Isolates a test from the settings around it."""

import os
from collections.abc import Collection, Iterator
from contextlib import ExitStack, contextmanager
from types import ModuleType

from naiad import knobs


@contextmanager
def fresh_knobs(keep: Collection[str] = ()) -> Iterator[ModuleType]:
    """Give every group not named in `keep` its defaults and no hooks, until the block ends.

    `runtime.simulate` stays as it is, because it stands for the machine that the test runs on.
    """
    groups = {name: group for name, group in knobs.all_groups().items() if name not in keep}
    descriptors = [knob for group in groups.values() for knob in group.knob_descriptors.values()]
    simulated = knobs.runtime.simulate

    def read_variables_again() -> None:
        for knob in descriptors:
            knob.refresh()

    with ExitStack() as stack:
        stack.callback(setattr, knobs, "propagate_env", knobs.propagate_env)
        stack.callback(read_variables_again)
        for name, group in groups.items():
            stack.enter_context(group.scope())
            stack.callback(setattr, knobs, name, group)
            setattr(knobs, name, type(group)())
        for knob in descriptors:
            os.environ.pop(knob.key, None)
        read_variables_again()
        knobs.propagate_env = True
        if simulated and "runtime" in groups:
            knobs.runtime.simulate = simulated
        yield knobs
