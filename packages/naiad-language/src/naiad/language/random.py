"""Counter-based random numbers: Philox 4x32 and 4x64.

The generator is from Salmon, Moraes, Dror and Shaw, "Parallel random numbers: as easy as 1, 2, 3"
(2011). A number depends only on its seed and its offset.
"""

from __future__ import annotations

import math as host_math
from typing import Any

from naiad.language import dtypes, math, operators, rules
from naiad.language.constants import Tuple
from naiad.language.context import Builtin
from naiad.language.dtypes import uint32, uint64
from naiad.language.elementwise import add, maximum, mul
from naiad.language.errors import RuleError
from naiad.language.tensors import tensor

N_ROUNDS_DEFAULT = 10
_MOST_ROUNDS = 256

_MULTIPLIERS = {32: (0xD2511F53, 0xCD9E8D57), 64: (0xD2E7470EE14C6C93, 0xCA5A826395121157)}
_KEY_STEPS = {32: (0x9E3779B9, 0xBB67AE85), 64: (0x9E3779B97F4A7C15, 0xBB67AE8584CAA73B)}
# The greatest magnitude of a word rounds up to a power of two, and must still map below 1.
_UNIT_SCALES = {32: (1 - 2.0**-24) * 2.0**-31, 64: (1 - 2.0**-23) * 2.0**-63}


def _integer(value: Any, role: str) -> tensor:
    found = rules.to_tensor(value)
    if not found.dtype.is_int():
        raise RuleError(f"{role} must be an integer, got {found}")
    return found


def _word_type(value: Any, role: str) -> dtypes.dtype:
    bits = _integer(value, role).dtype.primitive_bitwidth
    if bits not in _MULTIPLIERS:
        raise RuleError(f"{role} must have 32 or 64 bits, got {value}")
    return dtypes.get_int_dtype(bits, signed=False)


def _halves(value: tensor) -> tuple[tensor, tensor]:
    wide = rules.cast(value, uint64)
    return rules.cast(wide, uint32), rules.cast(wide >> 32, uint32)


@Builtin
def philox_impl(
    c0: Any, c1: Any, c2: Any, c3: Any, k0: Any, k1: Any, n_rounds: int = N_ROUNDS_DEFAULT
) -> Tuple:
    """Encrypt a counter of four words under a key of two."""
    word = _word_type(c0, "a counter")
    c0, c1, c2, c3 = rules.broadcast(*(rules.cast(each, word) for each in (c0, c1, c2, c3)))
    key = [rules.cast(each, word) for each in (k0, k1)]
    first, second = (rules.constant(n, word) for n in _MULTIPLIERS[word.primitive_bitwidth])
    steps = _KEY_STEPS[word.primitive_bitwidth]
    if rules.require_int(n_rounds, "n_rounds") > _MOST_ROUNDS:
        raise RuleError(f"n_rounds is {n_rounds}, and the limit is {_MOST_ROUNDS}")
    for _ in range(n_rounds):
        c0, c1, c2, c3 = (
            math.umulhi(second, c2) ^ c1 ^ key[0],
            mul(second, c2, sanitize_overflow=False),
            math.umulhi(first, c0) ^ c3 ^ key[1],
            mul(first, c0, sanitize_overflow=False),
        )
        key = [add(k, step, sanitize_overflow=False) for k, step in zip(key, steps, strict=True)]
    return Tuple((c0, c1, c2, c3))


@Builtin
def philox(
    seed: Any, c0: Any, c1: Any, c2: Any, c3: Any, n_rounds: int = N_ROUNDS_DEFAULT
) -> Tuple:
    """Four random words for a counter of four 32-bit or 64-bit words."""
    key = _integer(seed, "a seed")
    keys = _halves(key) if _word_type(c0, "a counter") == uint32 else (key, 0)
    return philox_impl(c0, c1, c2, c3, *keys, n_rounds)


@Builtin
def randint4x(seed: Any, offset: Any, n_rounds: int = N_ROUNDS_DEFAULT) -> Tuple:
    """Four random uint32 for each offset."""
    counter = _integer(offset, "an offset")
    wide = counter.dtype.primitive_bitwidth > 32
    low, high = _halves(counter) if wide else (rules.cast(counter, uint32), 0)
    return philox(seed, low, high, 0, 0, n_rounds)


@Builtin
def randint(seed: Any, offset: Any, n_rounds: int = N_ROUNDS_DEFAULT) -> Any:
    """A random uint32 for each offset."""
    return randint4x(seed, offset, n_rounds)[0]


@Builtin
def uint_to_uniform_float(x: Any) -> tensor:
    """Map random 32-bit or 64-bit words to fp32 in [0, 1)."""
    bits = _word_type(x, "a random word").primitive_bitwidth
    signed = rules.cast(x, dtypes.get_int_dtype(bits, signed=True))
    magnitude = operators.select(signed < 0, ~signed, signed)
    return magnitude * _UNIT_SCALES[bits]


@Builtin
def rand(seed: Any, offset: Any, n_rounds: int = N_ROUNDS_DEFAULT) -> tensor:
    """A uniform fp32 in [0, 1) for each offset."""
    return uint_to_uniform_float(randint(seed, offset, n_rounds))


@Builtin
def rand4x(seed: Any, offsets: Any, n_rounds: int = N_ROUNDS_DEFAULT) -> Tuple:
    """Four uniform fp32 in [0, 1) for each offset."""
    return Tuple(map(uint_to_uniform_float, randint4x(seed, offsets, n_rounds)))


@Builtin
def pair_uniform_to_normal(u1: Any, u2: Any) -> Tuple:
    """Two standard normal numbers from two uniform ones, by the Box-Muller transform."""
    radius = math.sqrt(math.log(maximum(u1, 1e-7)) * -2.0)
    angle = u2 * host_math.tau
    return Tuple((radius * math.cos(angle), radius * math.sin(angle)))


@Builtin
def randn(seed: Any, offset: Any, n_rounds: int = N_ROUNDS_DEFAULT) -> Any:
    """A standard normal fp32 for each offset."""
    words = randint4x(seed, offset, n_rounds)
    return pair_uniform_to_normal(*map(uint_to_uniform_float, words[:2]))[0]


@Builtin
def randn4x(seed: Any, offset: Any, n_rounds: int = N_ROUNDS_DEFAULT) -> Tuple:
    """Four standard normal fp32 for each offset."""
    uniform = rand4x(seed, offset, n_rounds)
    return pair_uniform_to_normal(*uniform[:2]) + pair_uniform_to_normal(*uniform[2:])
