"""Linear algebra over GF(2).

A vector is an integer, and adding is `^`. A linear map is the sequence of its *bases*: the images
of 1, 2, 4 and so on. For example (2, 1) swaps two bits, and (1, 3) maps 0, 1, 2, 3 to 0, 1, 3, 2.
"""

from collections.abc import Iterable, Sequence


def log2(power: int) -> int:
    return power.bit_length() - 1


def bits(mask: int) -> list[int]:
    """The powers of two that make up `mask`, least first."""
    return [1 << k for k in range(mask.bit_length()) if mask >> k & 1]


def union(vectors: Iterable[int]) -> int:
    """The bits that any of `vectors` has."""
    mask = 0
    for vector in vectors:
        mask |= vector
    return mask


def apply(bases: Sequence[int], vector: int) -> int:
    image = 0
    for base in bases:
        if vector & 1:
            image ^= base
        vector >>= 1
    return image


def span(bases: Iterable[int]) -> list[int]:
    """The images of 0, 1, 2, 3, ... in that order."""
    images = [0]
    for base in bases:
        images += [image ^ base for image in images]
    return images


def rank(vectors: Iterable[int]) -> int:
    """How many of `vectors` are independent."""
    pivots: list[int] = []
    for vector in vectors:
        for pivot in pivots:
            vector = min(vector, vector ^ pivot)
        if vector:
            pivots.append(vector)
    return len(pivots)


def inverse(bases: Sequence[int], size: int) -> tuple[int, ...]:
    """Undo a map that only moves bits among `size` indices. Bits that it lacks map to zero."""
    origins = {base: 1 << k for k, base in enumerate(bases)}
    return tuple(origins.get(bit, 0) for bit in bits(size - 1))
