"""The work on which naiad's use of an H100 is judged, with its targets."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import product
from typing import Any

from torch.nn import functional

from bench.gpu_workloads import WORKLOADS, Workload

_WIDE_BLOCKS = {"block_m": 128, "block_n": 256, "block_k": 64, "num_warps": 8, "num_stages": 3}
_AS_TRITON, _AS_CUBLAS = {"Triton": 1.0}, {"PyTorch": 0.95}


@dataclass(frozen=True)
class Work:
    workload: Workload
    #: The least speed, as a multiple of each rival's.
    targets: Mapping[str, float]
    #: Keywords of the tutorial's function, for both compilers and for naiad alone.
    options: Mapping[str, Any] = field(default_factory=dict)
    own_options: Mapping[str, Any] = field(default_factory=dict)

    def launcher(self, compiler: str) -> Callable[..., Any]:
        own = self.own_options if compiler == "naiad" else {}
        return partial(self.workload.launcher(compiler), **{**self.options, **own})


def _matmuls(dtype: str, side: int) -> Iterator[Work]:
    plain = replace(
        WORKLOADS["matmul"],
        name=f"{dtype} matmul",
        inputs=lambda m, n, k: [((m, k), dtype), ((k, n), dtype)],
        gpu_size=(side,) * 3,
    )
    name, targets = f"{dtype} persistent matmul", _AS_TRITON | _AS_CUBLAS
    persistent = replace(plain, name=name, module="persistent_matmul", function="persistent_matmul")
    yield Work(plain, targets, _WIDE_BLOCKS)
    yield Work(persistent, targets, _WIDE_BLOCKS)
    # Triton 3.9 fails to specialise warps with descriptors from the host, so it goes without.
    specialised = replace(persistent, name=f"{name}, specialised")
    yield Work(specialised, targets, _WIDE_BLOCKS, {"specialize": True})


def _attention(head: int, causal: bool) -> Iterator[Work]:
    def with_pytorch(q: Any, k: Any, v: Any) -> Callable[[], Any]:
        return partial(functional.scaled_dot_product_attention, q, k, v, is_causal=causal)

    forward = replace(
        WORKLOADS["attention forward"],
        name=f"{'causal' if causal else 'full'} attention forward",
        simulated_size=(1, 1, 256, head),
        gpu_size=(4, 2048 // head, 4096, head),
        with_pytorch=with_pytorch,
    )
    options = {"causal": causal, "block_q": 128, "block_k": 64, "num_warps": 8, "num_stages": 3}
    yield Work(forward, _AS_TRITON, options)
    by_threads = replace(forward, name=f"{forward.name}, without TMA")
    yield Work(by_threads, {}, options, {"tma_for_pointers": False})


def _attention_backward(head: int) -> Work:
    backward = replace(
        WORKLOADS["attention backward"],
        name="causal attention backward",
        simulated_size=(1, 1, 256, head),
        gpu_size=(4, 2048 // head, 2048, head),
    )
    return Work(backward, {"Triton": 0.9}, {"step": 4096 // head, "num_warps": 8, "num_stages": 3})


def _choose_labels(logits: Any, labels: Any) -> None:
    labels.random_(logits.shape[1])


_CROSS_ENTROPY = Workload(
    "cross entropy",
    "cross_entropy",
    "cross_entropy",
    lambda height, width: [((height, width), "float16"), ((height,), "int64")],
    (4, 8000),
    (8192, 32000),
    lambda logits, labels: partial(
        functional.cross_entropy, logits, labels.long(), reduction="none"
    ),
    complete=_choose_labels,
)

HOPPER_WORK = [
    *(work for each in product(("float16", "bfloat16"), (4096, 8192)) for work in _matmuls(*each)),
    *(work for each in product((64, 128), (False, True)) for work in _attention(*each)),
    *map(_attention_backward, (64, 128)),
    Work(_CROSS_ENTROPY, {"Triton": 0.97}),
]
