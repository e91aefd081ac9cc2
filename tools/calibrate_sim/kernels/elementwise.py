# mypy: ignore-errors
import triton
import triton.language as tl
from triton.language.extra import libdevice


@triton.jit
def add(x, y, out, length, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    left = tl.load(x + at, at < length, eviction_policy="evict_first")
    right = tl.load(y + at, at < length, cache_modifier=".cg")
    tl.store(out + at, left + right, at < length, cache_modifier=".cs")


@triton.jit
def integer_operations(x, y, out, BLOCK: tl.constexpr):
    at = tl.arange(0, BLOCK)
    a, b = tl.load(x + at), tl.load(y + at)
    results = (
        a * b - a, a // b, a % b, a // 7, a % 10, a >> (b & 7), a << (b & 7), (a & b) ^ ~b,
        tl.minimum(a, b), tl.abs(a), tl.where(a < b, a | b, b),
    )  # fmt: skip
    for index in tl.static_range(len(results)):
        tl.store(out + index * BLOCK + at, results[index])


@triton.jit
def float_operations(x, y, out, BLOCK: tl.constexpr):
    at = tl.arange(0, BLOCK)
    a, b = tl.load(x + at), tl.load(y + at)
    results = (
        a + b, a - b, a * b, tl.abs(a), tl.minimum(a, b),
        tl.maximum(a, b, tl.PropagateNan.ALL), tl.where(a < b, a, b), a != b,
    )  # fmt: skip
    for index in tl.static_range(len(results)):
        tl.store(out + index * BLOCK + at, results[index])


@triton.jit
def cast(x, out, ROUNDING: tl.constexpr, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(out + at, tl.load(x + at).to(out.dtype.element_ty, fp_downcast_rounding=ROUNDING))


@triton.jit
def library(x, y, out, NAME: tl.constexpr, ARITY: tl.constexpr, BLOCK: tl.constexpr):
    at = tl.arange(0, BLOCK)
    if ARITY == 1:
        result = getattr(libdevice, NAME)(tl.load(x + at))
    else:
        result = getattr(libdevice, NAME)(tl.load(x + at), tl.load(y + at))
    tl.store(out + at, result)


@triton.jit
def philox(out, seed, BLOCK: tl.constexpr):
    at = tl.arange(0, BLOCK)
    tl.store(out + at, tl.randint(seed, at))


@triton.jit(noinline=True)
def _collatz_step(value, steps):
    if value % 2 == 0:
        value = value // 2
    else:
        value = 3 * value + 1
    return value, steps + 1


@triton.jit
def collatz(out):
    value, steps = tl.program_id(0).to(tl.int64) + 1, 0
    while value != 1:
        value, steps = _collatz_step(value, steps)
    tl.store(out + tl.program_id(0), steps)


@triton.jit
def copy_through_table(sources, out, BLOCK: tl.constexpr):
    source = tl.load(sources + tl.program_id(0)).to(tl.pointer_type(tl.float32))
    at = tl.arange(0, BLOCK)
    tl.store(out + tl.program_id(0) * BLOCK + at, tl.load(source + at))


@triton.jit
def report(x, BLOCK: tl.constexpr):
    values = tl.load(x + tl.arange(0, BLOCK))
    tl.device_print("value", values)
    tl.device_assert(values < 100, "too large")
