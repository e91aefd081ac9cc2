"""The base class of hooks."""

from __future__ import annotations

from typing import Any

from naiad import knobs


class Hook:
    """Give an instance to `start`. It is attached once, however many profiles have it."""

    def activate(self) -> None:
        """The first profile that has this hook has become active."""

    def deactivate(self) -> None:
        """No active profile has it any more."""

    def init_handle(
        self, module: Any, function: Any, name: str, metadata_group: dict[str, str], hash: str
    ) -> None:
        """A kernel has been loaded."""

    def enter(self, metadata: Any) -> None:
        """A launch is about to begin. `metadata` is its `LazyDict`."""

    def exit(self, metadata: Any) -> None:
        """That launch has returned."""


def attach(hook: Hook, attached: bool) -> None:
    runtime = knobs.runtime
    chains = {
        "init_handle": runtime.kernel_load_end_hook,
        "enter": runtime.launch_enter_hook,
        "exit": runtime.launch_exit_hook,
    }
    for name, chain in chains.items():
        method = getattr(hook, name)
        # Any function in a chain makes every launch enter Python, so those that do nothing stay out.
        if getattr(method, "__func__", None) is not getattr(Hook, name):
            (chain.add if attached else chain.remove)(method)
    (hook.activate if attached else hook.deactivate)()
