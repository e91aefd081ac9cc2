"""Kernels as a user of Triton writes them."""

import torch
import triton
import triton.language as tl
from triton.language import int32, where
from triton.language.extra.libdevice import rsqrt

SHIFT: tl.constexpr = tl.constexpr(2)


@triton.jit
def add(x, y, out, n, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(out + i, tl.load(x + i, i < n) + tl.load(y + i, i < n), i < n)


@triton.autotune([triton.Config({"BLOCK": size}) for size in (32, 256)], key=["n"])
@triton.jit
def accumulate(total, x, scale, bias, n, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    term = tl.load(x + i, i < n) * scale
    if bias is not None:
        term += tl.load(bias)
    tl.store(total + i, tl.load(total + i, i < n) + term, i < n)


@triton.jit
def shifted_root(x):
    return where(x > 0, rsqrt(x), x.to(int32) + SHIFT)


@triton.jit
def with_imported_names(x, out, BLOCK: tl.constexpr):
    i = tl.arange(0, BLOCK)
    tl.store(out + i, shifted_root(tl.load(x + i)))


@triton.jit
def count_into_either(index, flag, even, odd, unused, n):
    target = even if tl.load(flag) else odd
    for k in range(n):
        tl.atomic_add(target + tl.load(index + k), 1)


@triton.jit
def copy_blocks(source, target, after):
    target.store([0, 0], source.load([0, 0]))
    tl.store(after, 1.0)


@torch.library.triton_op("naiad_tests::plus", mutates_args=())
def plus(x: torch.Tensor, y: torch.Tensor) -> torch.Tensor:
    out, n = torch.empty_like(x), x.numel()
    torch.library.wrap_triton(add)[(triton.cdiv(n, 64),)](x, y, out, n, BLOCK=64)
    return out


plus.register_autograd(lambda context, gradient: (gradient, gradient))
