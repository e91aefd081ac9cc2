"""`flatten` and `warp_specialize` change no result on any backend."""

import pytest
import torch

import naiad
import naiad.language as tl


@naiad.jit(do_not_specialize=["count"])
def products(a, b, c, count, depth, width, CHAINED: tl.constexpr, ROLES: tl.constexpr):
    """`c[i] = a[i] @ b`. The position is carried, and the last columns wrap around."""
    rows, inner, columns = tl.arange(0, 64), tl.arange(0, 32), tl.arange(0, 32) % width
    top = 64 * tl.program_id(0)
    for _ in tl.range(
        tl.program_id(0), count, tl.num_programs(0), flatten=True, warp_specialize=ROLES
    ):
        left, total = (
            a + (top + rows)[:, None] * 128 + inner[None, :],
            tl.zeros((64, 32), tl.float32),
        )
        for k in range(0, depth, 32):
            right = tl.load(b + (k + inner)[:, None] * width + columns[None, :])
            total = tl.dot(tl.load(left + k), right, total)
        tl.store(c + (top + rows)[:, None] * 32 + inner[None, :], total)
        top += 64 * tl.num_programs(0)
        if CHAINED:
            tl.store(a + (top + rows)[:, None] * 128 + inner[None, :], total % 3)


@pytest.mark.parametrize(("chained", "roles"), [(False, False), (False, True), (True, True)])
def test_flattened_loops(chained, roles):
    for count, depth in [(0, 64), (1, 32), (5, 0), (5, 128)]:
        a, b = torch.randint(3, (7, 64, 128)).half(), torch.randint(3, (128, 16)).half()
        c, seen, wanted = torch.zeros(7, 64, 32), a.float(), torch.zeros(7, 64, 32)
        for i in range(count):
            wanted[i] = seen[i, :, :depth] @ b[:depth].float().repeat(1, 2)
            if chained:
                seen[i + 2, :, :32] = wanted[i] % 3
        products[2,](a, b, c, count, depth, 16, chained, roles)
        assert torch.equal(c, wanted)
