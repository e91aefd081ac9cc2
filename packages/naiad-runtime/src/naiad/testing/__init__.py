"""Helpers for testing and timing kernels."""

from typing import TYPE_CHECKING

from naiad.runtime.lazy import lazy_names
from naiad.testing.comparison import assert_close
from naiad.testing.timing import (
    do_bench,
    do_bench_cudagraph,
    do_bench_cudagraph_proton,
    do_bench_proton,
)

if TYPE_CHECKING:
    from naiad.testing.hardware import (
        get_dram_gbps,
        get_max_simd_tflops,
        get_max_tensorcore_tflops,
        nvsmi,
        set_gpu_clock,
    )
    from naiad.testing.reports import Benchmark, Mark, perf_report

__all__ = [
    "Benchmark",
    "Mark",
    "assert_close",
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
        "hardware": (
            "get_dram_gbps get_max_simd_tflops get_max_tensorcore_tflops nvsmi set_gpu_clock"
        ),
        "reports": "Benchmark Mark perf_report",
    },
)
