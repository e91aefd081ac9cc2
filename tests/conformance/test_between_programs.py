"""Programs that wait for each other finish, as they do on a GPU."""

import pytest
import torch

import naiad
import naiad.language as tl

from .checks import filled, same

pytestmark = pytest.mark.timeout(120, method="thread")


def test_a_spin_lock_protects_plain_loads_and_stores():
    @naiad.jit
    def add_under_lock(lock, totals):
        while tl.atomic_cas(lock, 0, 1) == 1:
            pass
        i = tl.arange(0, 256)
        tl.store(totals + i, tl.load(totals + i) + i)
        tl.debug_barrier()
        tl.atomic_xchg(lock, 0)

    lock, totals = filled(1, 0, torch.int32), filled(256, 0, torch.int32)
    add_under_lock[(2000,)](lock, totals)
    same(totals, 2000 * torch.arange(256))
    same(lock, [0])


@pytest.mark.parametrize("programs", [1, 3, 500])
def test_a_look_back_scan_finishes(programs):
    @naiad.jit
    def scan(x, out, ready, prefixes):
        block = tl.program_id(0)
        i = block * 64 + tl.arange(0, 64)
        values = tl.load(x + i)
        before = 0
        if block > 0:
            while tl.atomic_add(ready + block - 1, 0, sem="acquire") == 0:
                pass
            before = tl.load(prefixes + block - 1)
        tl.store(prefixes + block, before + tl.sum(values))
        tl.atomic_xchg(ready + block, 1, sem="release")
        tl.store(out + i, before + tl.cumsum(values, 0))

    x = torch.randint(-99, 99, (programs * 64,), dtype=torch.int32)
    out, (ready, prefixes) = torch.empty_like(x), filled((2, programs), 0, torch.int32)
    scan[(programs,)](x, out, ready, prefixes)
    same(out, x.cumsum(0))


def test_a_volatile_load_sees_another_programs_store():
    @naiad.jit
    def take_turns(turn, order):
        me = tl.program_id(1) * tl.num_programs(0) + tl.program_id(0)
        while tl.load(turn, volatile=True) != me:
            pass
        tl.store(order + me, tl.atomic_add(turn, 1))

    order = filled(120, -1, torch.int32)
    take_turns[(12, 10)](filled(1, 0, torch.int32), order)
    same(order, torch.arange(120))


def test_the_last_program_to_finish_sees_all_results():
    @naiad.jit
    def total(x, parts, finished, out, PROGRAMS: tl.constexpr):
        part = tl.sum(tl.load(x + tl.program_id(0) * 128 + tl.arange(0, 128)))
        tl.store(parts + tl.program_id(0), part)
        if tl.atomic_add(finished, 1) == PROGRAMS - 1:
            tl.store(out, tl.sum(tl.load(parts + tl.arange(0, PROGRAMS))))

    x = torch.randint(0, 1000, (256 * 128,))
    out = filled(1, 0, torch.int64)
    total[(256,)](x, filled(256, 0, torch.int64), filled(1, 0, torch.int32), out, 256)
    same(out, [x.sum()])


@pytest.mark.parametrize("dtype", [torch.int32, torch.int64, torch.float32, torch.float64])
def test_contended_atomics_lose_no_update(dtype):
    @naiad.jit
    def gather_statistics(x, sums, highs):
        i = tl.program_id(0) * 32 + tl.arange(0, 32)
        tl.atomic_add(sums + i % 4, tl.load(x + i))
        tl.atomic_max(highs + i % 4, tl.load(x + i))

    x = torch.randint(-500, 500, (8000, 4)).to(dtype)
    sums, highs = filled(4, 0, dtype), filled(4, -999, dtype)
    gather_statistics[(1000,)](x, sums, highs)
    same(sums, x.sum(0))
    same(highs, x.amax(0))


@pytest.mark.catches_faults
def test_an_error_releases_programs_that_wait_for_the_failed_one():
    @naiad.jit
    def relay(ready, out):
        me = tl.program_id(0)
        while tl.atomic_add(ready + me, 0) == 0:
            pass
        tl.store(out + me, me)
        tl.atomic_xchg(ready + me + 1, 1)

    ready = filled(65, 0, torch.int32)
    ready[0] = 1
    with pytest.raises(naiad.NaiadError, match=r"\(5, 0, 0\)"):
        relay[(64,)](ready, filled(5, 0, torch.int32))


@pytest.mark.cpu_only
def test_a_cooperative_launch_runs_all_programs_at_once_or_is_refused():
    @naiad.jit
    def meet(arrived, out):
        tl.atomic_add(arrived, 1)
        while tl.atomic_add(arrived, 0) < tl.num_programs(0):
            pass
        tl.store(out + tl.program_id(0), tl.load(arrived))

    cores = naiad.runtime.driver.active.get_device_properties(0)["multiprocessor_count"]
    out = filled(cores, 0, torch.int32)
    meet[(cores,)](filled(1, 0, torch.int32), out, launch_cooperative_grid=True)
    same(out, [cores] * cores)

    arrived, out = filled(1, 0, torch.int32), filled(10**6, 0, torch.int32)
    with pytest.raises(Exception, match="cooperative"):
        meet[(10**6,)](arrived, out, launch_cooperative_grid=True)
    same(arrived, [0])
