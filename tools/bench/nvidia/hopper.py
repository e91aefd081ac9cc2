"""The workloads that only sm_90 is compared on."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

from bench.gpu_workloads import WORKLOADS, Workload
from bench.rivals import source_for


@dataclass(frozen=True)
class Described(Workload):
    """Its kernels load through descriptors."""

    settings: dict[str, Any] = field(default_factory=dict)

    def source(self, compiler: str) -> Any:
        return source_for(compiler, Path(__file__).with_name(f"{self.module}.py"))

    def launcher(self, compiler: str) -> Callable[..., Any]:
        return partial(super().launcher(compiler), **self.settings)


def _matmul(name: str, **settings: Any) -> Described:
    return Described(
        name,
        "described",
        "matmul",
        lambda m, n, k: [((m, k), "float16"), ((n, k), "float16")],
        (256, 512, 320),
        (4096, 4096, 4096),
        lambda a, b: lambda: a @ b.T,
        settings=settings,
    )


def _attention(name: str, head: int, **settings: Any) -> Described:
    return Described(
        name,
        "described",
        "attention",
        lambda *shape: [(shape, "float16")] * 3,
        (1, 1, 384, head),
        (4, 16, 4096, head),
        lambda q, k, v: lambda: (q @ k.mT / head**0.5).softmax(-1) @ v,
        settings=settings,
    )


_DESCRIBED = (
    _matmul("descriptor matmul"),
    _matmul("flattened matmul", block_n=256, flat=True, num_warps=8),
    _matmul("specialised matmul", block_n=256, roles=True),
    _attention("descriptor attention, head 64", 64),
    _attention("descriptor attention, head 128", 128, block_k=128, num_warps=8),
    _attention("specialised attention, head 128", 128, block_k=128, roles=True, num_stages=2),
)


def workloads_for(capability: int) -> dict[str, Workload]:
    return WORKLOADS | {each.name: each for each in _DESCRIBED if capability == 90}
