"""Helpers for testing and timing kernels."""

from typing import TYPE_CHECKING

from naiad.runtime.lazy import lazy_names
from naiad.testing.comparison import assert_close
from naiad.testing.timing import (
    cuda_graph_without_gc,
    do_bench,
    do_bench_cudagraph,
    do_bench_cudagraph_proton,
    do_bench_proton,
)

if TYPE_CHECKING:
    from naiad.testing.blas import cublas
    from naiad.testing.hardware import (
        get_dram_gbps,
        get_max_simd_tflops,
        get_max_tensorcore_tflops,
        nvsmi,
        set_gpu_clock,
    )
    from naiad.testing.memcheck import cuda_memcheck
    from naiad.testing.reports import Benchmark, Mark, perf_report

__all__ = [
    "Benchmark",
    "Mark",
    "assert_close",
    "cublas",
    "cuda_graph_without_gc",
    "cuda_memcheck",
    "do_bench",
    "do_bench_cudagraph",
    "do_bench_cudagraph_proton",
    "do_bench_proton",
    "get_dram_gbps",
    "get_max_simd_tflops",
    "get_max_tensorcore_tflops",
    "nvsmi",
    "perf_report",
    "set_gpu_clock",
]

__getattr__ = lazy_names(
    __name__,
    {
        "blas": "cublas",
        "memcheck": "cuda_memcheck",
        "hardware": (
            "get_dram_gbps get_max_simd_tflops get_max_tensorcore_tflops nvsmi set_gpu_clock"
        ),
        "reports": "Benchmark Mark perf_report",
    },
)
