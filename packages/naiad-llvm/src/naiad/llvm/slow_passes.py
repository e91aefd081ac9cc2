"""Two passes of the GPUs' code generators that must not meet much integer arithmetic.

Strength reduction and reassociation save a few instructions in an ordinary kernel. But they compare
all pairs of sums, and go through a chain of sums again at each link: a chain of 640 takes minutes.
"""

from __future__ import annotations

import re

_MOST_SUMS, _LONGEST_CHAIN = 1500, 48
_DEFINITION = re.compile(r"(%[\w.]+) = (.*)")
_SUM = re.compile(r"(?:add|sub|mul|shl|getelementptr|(?:tail )?call \w+ @llvm\.[su]m(?:in|ax))\b")
_VALUE = re.compile(r"%[\w.]+")


def would_be_slow(text: str) -> bool:
    """A chain goes on through other instructions, as from one gather to the next."""
    chains: dict[str, int] = {}
    sums = 0
    for name, instruction in _DEFINITION.findall(text):
        is_sum = _SUM.match(instruction) is not None
        before = max((chains.get(value, 0) for value in _VALUE.findall(instruction)), default=0)
        chains[name], sums = before + is_sum, sums + is_sum
        if chains[name] > _LONGEST_CHAIN or sums > _MOST_SUMS:
            return True
    return False


def switch_off(llvm_release: int) -> None:
    """This holds for the rest of the process."""
    from llvmlite import binding

    if llvm_release >= 22:
        binding.set_option("naiad", "-opt-disable=slsr,nary-reassociate")
    else:
        binding.set_option("naiad", "-amdgpu-scalar-ir-passes=0")
