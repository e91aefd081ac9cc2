"""The vendor's matrix product, to compare a kernel with."""

from __future__ import annotations

from typing import Any


class Blas:
    """Products with the transpose of `b`, through PyTorch: cuBLAS, hipBLAS or the CPU's library."""

    def __init__(self, workspace: Any = None) -> None:
        """PyTorch has a workspace of its own."""

    def matmul(self, a: Any, b: Any, c: Any) -> None:
        """`c = a @ b.T`."""
        import torch

        if a.element_size() == 1:
            one = torch.ones((), device=a.device)
            torch._scaled_mm(a, b.T, one, one, out_dtype=c.dtype, out=c)
        else:
            torch.mm(a, b.T, out=c)

    def gemm(self, a: Any, b: Any, c: Any, d: Any, alpha: float, beta: float) -> None:
        """`d = alpha * a @ b.T + beta * c`."""
        import torch

        torch.addmm(c, a, b.T, alpha=alpha, beta=beta, out=d)


def cublas() -> Blas:
    """A handle for whichever device the tensors are on."""
    return Blas()
