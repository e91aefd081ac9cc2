"""Integer instructions against Python's integers."""

import itertools

import numpy as np
import pytest

TYPES = {
    f"{kind}{bits}": np.dtype(f"{'i' if kind == 's' else 'u'}{bits // 8}")
    for kind in "su"
    for bits in (16, 32, 64)
}


def samples(random, dtype):
    """Three arrays: all pairs of edge values, then random bits."""
    limits = np.iinfo(dtype)
    edges = np.array(
        [0, 1, 2, 15, 16, 31, 32, 33, 63, 64, limits.max - 1, limits.max, limits.min], dtype
    )
    pairs = np.array(list(itertools.product([*edges, ~edges[0]], repeat=2)), dtype).T
    arrays = random.integers(limits.min, limits.max, (3, 384), dtype)
    arrays[:2, : pairs.shape[1]] = pairs
    return list(arrays)


def check(apply, instructions, dtype, arrays, reference):
    results = apply(instructions, dtype, *arrays).tolist()
    modulus = 256 ** np.dtype(dtype).itemsize
    expected = [reference(*row) % modulus for row in zip(*(each.tolist() for each in arrays))]
    assert [each % modulus for each in results] == expected


def quotient(a, b):
    return -1 if b == 0 else abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1)


@pytest.mark.parametrize("type", TYPES)
@pytest.mark.parametrize(
    ("instruction", "reference"),
    [
        ("add.T d, a, b", lambda a, b, c, n: a + b),
        ("sub.T d, a, b", lambda a, b, c, n: a - b),
        ("mad.lo.T d, a, b, c", lambda a, b, c, n: a * b + c),
        ("mad.hi.T d, a, b, c", lambda a, b, c, n: (a * b >> n) + c),
        ("div.T d, a, b", lambda a, b, c, n: quotient(a, b)),
        ("rem.T d, a, b", lambda a, b, c, n: a - quotient(a, b) * b if b else -1),
        ("min.T d, a, b", lambda a, b, c, n: min(a, b)),
        ("max.T d, a, b", lambda a, b, c, n: max(a, b)),
        ("sad.T d, a, b, c", lambda a, b, c, n: abs(a - b) + c),
        ("setp.le.T %p0, a, b; selp.T d, a, c, %p0", lambda a, b, c, n: a if a <= b else c),
        ("cvt.u32.T %r1, b; shr.T d, a, %r1", lambda a, b, c, n: a >> min(b % 2**32, n)),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_arithmetic(apply, random, type, instruction, reference):
    dtype, bits = TYPES[type], int(type[1:])
    text = instruction.replace(".T", f".{type}")
    check(apply, text, dtype, samples(random, dtype), lambda *row: reference(*row, bits))


def signed(value, bits):
    return (value + 2 ** (bits - 1)) % 2**bits - 2 ** (bits - 1)


def bytes_of(a, b, indices):
    pool = (a | b << 32).to_bytes(8, "little")
    picked = [255 * (pool[index & 7] >> 7) if index & 8 else pool[index] for index in indices]
    return int.from_bytes(picked, "little")


def nth_one(bits, positions, n):
    return [*(position for position in positions if bits >> position & 1), *[-1] * n][n - 1]


def field(a, position, length, extend):
    bits = [a >> min(position + index, 31) & 1 for index in range(length)]
    bits = [bit if extend or position + index < 32 else 0 for index, bit in enumerate(bits)]
    bits += [bits[-1] if extend and bits else 0] * 32
    return sum(bit << index for index, bit in enumerate(bits))


def clamp(value, bits, lowest=None):
    lowest = -(2 ** (bits - 1)) if lowest is None else lowest
    return min(max(value, lowest), lowest + 2**bits - 1)


WORD_CASES = {
    "mul.lo.u32 d, a, b; shr.u32 d, d, 7": lambda a, b, c: a * b % 2**32 >> 7,
    "shl.b32 d, a, b": lambda a, b, c: a << min(b, 32),
    "abs.s32 d, a": lambda a, b, c: abs(signed(a, 32)),
    "neg.s32 d, a": lambda a, b, c: -a,
    "cnot.b32 d, a": lambda a, b, c: a == 0,
    "popc.b32 d, a": lambda a, b, c: a.bit_count(),
    "clz.b32 d, a": lambda a, b, c: 32 - a.bit_length(),
    "brev.b32 d, a": lambda a, b, c: int(f"{a:032b}"[::-1], 2),
    "bfind.u32 d, a": lambda a, b, c: a.bit_length() - 1,
    "bfind.s32 d, a": lambda a, b, c: min(a, a ^ 2**32 - 1).bit_length() - 1,
    "bfind.shiftamt.u32 d, a": lambda a, b, c: 32 - a.bit_length() if a else -1,
    "fns.b32 d, c, 9, 3": lambda a, b, c: nth_one(c, range(9, 32), 3),
    "fns.b32 d, a, 31, 1": lambda a, b, c: nth_one(a, [31], 1),
    "fns.b32 d, c, 5, -2": lambda a, b, c: nth_one(c, range(5, -1, -1), 2),
    "fns.b32 d, c, 4, 0": lambda a, b, c: nth_one(c, [4], 1),
    "bfe.u32 d, c, a, b": lambda a, b, c: field(c, a % 256, b % 256, False),
    "bfe.s32 d, c, a, b": lambda a, b, c: field(c, a % 256, b % 256, True),
    "bfi.b32 d, c, 0, a, b": lambda a, b, c: c % 2 ** (b % 256) << a % 256,
    "bmsk.wrap.b32 d, a, b": lambda a, b, c: 2 ** (b % 32) - 1 << a % 32,
    "szext.clamp.s32 d, c, a": lambda a, b, c: signed(c, min(a, 32)) if a else 0,
    "shf.l.wrap.b32 d, c, a, b": lambda a, b, c: (a << 32 | c) << b % 32 >> 32,
    "shf.r.clamp.b32 d, c, a, b": lambda a, b, c: (a << 32 | c) >> min(b, 32),
    "lop3.b32 d, a, b, c, 0x1a": lambda a, b, c: (a & b | c) ^ a,
    "prmt.b32 d, a, b, c": lambda a, b, c: bytes_of(a, b, [c >> 4 * i & 15 for i in range(4)]),
    "prmt.b32.f4e d, a, b, c": lambda a, b, c: bytes_of(a, b, [c % 4 + i for i in range(4)]),
    "prmt.b32.b4e d, a, b, c": lambda a, b, c: bytes_of(a, b, [(c % 4 - i) % 8 for i in range(4)]),
    "prmt.b32.ecl d, a, b, c": lambda a, b, c: bytes_of(a, b, [max(c % 4, i) for i in range(4)]),
    "prmt.b32.ecr d, a, b, c": lambda a, b, c: bytes_of(a, b, [min(c % 4, i) for i in range(4)]),
    "add.sat.s32 d, a, b": lambda a, b, c: clamp(signed(a, 32) + signed(b, 32), 32),
    "add.u16x2 d, a, b": lambda a, b, c: (a + b) % 2**16 | (a >> 16) + (b >> 16) << 16,
    "mul24.hi.s32 d, a, c": lambda a, b, c: signed(a, 24) * signed(c, 24) >> 16,
    "mad24.lo.u32 d, a, b, c": lambda a, b, c: a % 2**24 * (b % 2**24) + c,
    "dp4a.s32.u32 d, a, c, b": lambda a, b, c: (
        b + sum(signed(a >> i, 8) * ((c >> i) % 256) for i in (0, 8, 16, 24))
    ),
    "dp2a.hi.u32.s32 d, a, c, b": lambda a, b, c: (
        b + a % 2**16 * signed(c >> 16, 8) + (a >> 16) * signed(c >> 24, 8)
    ),
    "mul.wide.s32 %d1, a, c; mov.b64 {_, d}, %d1": lambda a, b, c: (
        signed(a, 32) * signed(c, 32) >> 32
    ),
    "mov.b32 {%h0, %h1}, a; mov.b32 d, {%h1, %h0}": lambda a, b, c: a << 16 | a >> 16,
    "cvt.s32.s8 d, a": lambda a, b, c: signed(a, 8),
    "cvt.sat.u8.s32 d, a": lambda a, b, c: clamp(signed(a, 32), 8, 0),
    "cvt.pack.sat.s8.s32.b32 d, a, b, c": lambda a, b, c: (
        c << 16 | clamp(signed(a, 32), 8) % 256 << 8 | clamp(signed(b, 32), 8) % 256
    ),
    "slct.u32.s32 d, a, b, c": lambda a, b, c: a if c < 2**31 else b,
    "set.hs.u32.u32 d, a, b": lambda a, b, c: -(a >= b),
    "setp.lt.u32 %p0, a, 9; setp.lt.or.u32 %p1|%p2, a, b, !%p0; selp.u32 d, 1, 0, %p2": (
        lambda a, b, c: a >= b or a >= 9
    ),
    "setp.lt.u32 %p0, a, 9; setp.eq.u32 %p1, a, a; @%p0 setp.ne.u32 %p0|%p1, b, 0; "
    "selp.u32 d, 1, 0, %p1": lambda a, b, c: a >= 9 or b == 0,
    "add.cc.u32 d, a, b; addc.u32 d, c, 0": lambda a, b, c: c + (a + b >> 32),
    "sub.cc.u32 d, a, b; subc.u32 d, c, 0": lambda a, b, c: c - (a < b),
    "sub.cc.u32 d, a, b; addc.u32 d, 0, 0": lambda a, b, c: a >= b,
    "mad.lo.cc.u32 d, a, b, c; madc.hi.u32 d, a, b, 0": lambda a, b, c: a * b + c >> 32,
}


@pytest.mark.parametrize("instructions", WORD_CASES)
def test_words(apply, random, instructions):
    check(apply, instructions, np.uint32, samples(random, np.uint32), WORD_CASES[instructions])
