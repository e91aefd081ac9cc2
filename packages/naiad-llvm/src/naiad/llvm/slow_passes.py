"""Two passes of the GPUs' code generators that must not meet much integer arithmetic.

Strength reduction and reassociation save a few instructions in an ordinary kernel. But they compare
all pairs of sums, and go through a chain of sums again at each link: a chain of 640 takes minutes.
"""

from __future__ import annotations

import re

_MOST_SUMS, _LONGEST_CHAIN = 1500, 48
_SUM = re.compile(
    r"(%[\w.]+) = (?:add|sub|mul|shl|getelementptr|(?:tail )?call \w+ @llvm\.[su]m(?:in|ax))\b(.*)"
)
_VALUE = re.compile(r"%[\w.]+")


def would_be_slow(text: str) -> bool:
    chains: dict[str, int] = {}
    for name, operands in _SUM.findall(text):
        chain = 1 + max((chains.get(value, 0) for value in _VALUE.findall(operands)), default=0)
        if chain > _LONGEST_CHAIN or len(chains) > _MOST_SUMS:
            return True
        chains[name] = chain
    return False


def switch_off(llvm_release: int) -> None:
    """This holds for the rest of the process."""
    from llvmlite import binding

    if llvm_release >= 22:
        binding.set_option("naiad", "-opt-disable=slsr,nary-reassociate")
    else:
        binding.set_option("naiad", "-amdgpu-scalar-ir-passes=0")
