import naiad
import naiad.language as tl
from naiad.language.core import extern_elementwise


@naiad.jit
def matmul(c, a, b, M, N, K, BLOCK: tl.constexpr):
    rows = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)[:, None]
    columns = tl.program_id(1) * BLOCK + tl.arange(0, BLOCK)[None, :]
    total = tl.zeros((BLOCK, BLOCK), tl.float32)
    for start in range(0, K, BLOCK):
        k = start + tl.arange(0, BLOCK)
        left = tl.load(a + rows * K + k[None, :], (rows < M) & (k[None, :] < K))
        right = tl.load(b + k[:, None] * N + columns, (k[:, None] < K) & (columns < N))
        total += tl.dot(left, right)
    tl.store(c + rows * N + columns, total, (rows < M) & (columns < N))


@naiad.jit
def fill(x, n, step, BLOCK: tl.constexpr):
    i = tl.program_id(0) * step
    tl.store(x + i, BLOCK, i < n)


@naiad.jit
def mixed(call, bool, char, algo_id, float, größe, absent):
    """C has other uses for these names."""
    numbers = (bool, char, algo_id, float * 10, größe[0], größe[1])
    for i in tl.static_range(6):
        tl.store(call + i, numbers[i])
    tl.static_assert(absent is None)


@naiad.jit
def block_sum(total, descriptor):
    tl.store(total, tl.sum(descriptor.load([0, 1])))


@naiad.jit
def check(target, source, n):
    tl.device_assert(tl.program_id(0) != n, '"n" is 100%s wrong??/ \\ é')
    i = tl.arange(0, 4)
    values = tl.load(source + i)
    tl.store(target + i, values)


@naiad.jit
def show(single, half, brain, eighth, small, scalar: tl.float64):
    i = tl.arange(0, 32)
    tl.device_print("no values")
    tl.device_print("größe", tl.load(single + i).reshape(2, 16))
    tl.device_print("", tl.load(half + i), tl.load(brain + i), tl.load(eighth + i))
    tl.device_print("integers:", tl.load(small + i).reshape(2, 4, 4), i < 3, i.to(tl.uint64) - 1)
    tl.device_print("hex", tl.load(small + i), tl.load(half + i), hex=True)
    tl.device_print("scalars", scalar, tl.load(small), tl.load(half + 2))
    tl.device_print("pointer", (i * 4096).to(tl.int64).to(tl.pointer_type(tl.int8)))


@naiad.jit
def meet(count, n):
    tl.atomic_add(count, 1)
    while tl.atomic_add(count, 0) < n:
        pass


@naiad.jit
def external(x, AT: tl.constexpr):
    signatures: tl.constexpr = {(tl.int32,): ("look_up", tl.int32)}
    tl.store(x + AT, extern_elementwise("table", "", [AT], signatures, is_pure=False))
