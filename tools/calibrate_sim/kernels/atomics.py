# mypy: ignore-errors
import triton
import triton.language as tl


@triton.jit
def scatter(x, indices, out, NAME: tl.constexpr, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    getattr(tl, NAME)(out + tl.load(indices + at), tl.load(x + at))


@triton.jit
def take_tickets(counter, out, BLOCK: tl.constexpr):
    at = tl.arange(0, BLOCK)
    tickets = tl.atomic_add(counter + at * 0, 1)
    tl.store(out + tl.program_id(0) * BLOCK + at, tickets)


@triton.jit
def locked_sum(x, lock, total, BLOCK: tl.constexpr):
    at = tl.arange(0, BLOCK)
    part = tl.load(x + tl.program_id(0) * BLOCK + at)
    while tl.atomic_cas(lock, 0, 1) == 1:
        pass
    tl.store(total + at, tl.load(total + at) + part)
    tl.debug_barrier()
    tl.atomic_xchg(lock, 0)


@triton.jit
def chained_scan(x, out, sums, ready, BLOCK: tl.constexpr):
    program = tl.program_id(0)
    at = program * BLOCK + tl.arange(0, BLOCK)
    part = tl.load(x + at)
    before = 0
    if program > 0:
        while tl.atomic_add(ready + program - 1, 0, sem="acquire") == 0:
            pass
        before = tl.load(sums + program - 1)
    tl.store(sums + program, before + tl.sum(part))
    tl.atomic_xchg(ready + program, 1, sem="release")
    tl.store(out + at, before + tl.cumsum(part))


@triton.jit
def reverse_across_grid(x, middle, out, arrived, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(middle + at, tl.load(x + at))
    tl.debug_barrier()
    tl.atomic_add(arrived, 1)
    while tl.load(arrived, volatile=True) < tl.num_programs(0):
        pass
    tl.store(out + at, tl.load(middle + tl.num_programs(0) * BLOCK - 1 - at))


@triton.jit
def double_in_place(x, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(x + at, tl.load(x + at) * 2)
