"""The hipBLAS handle that Triton's tutorials compare with."""

from types import SimpleNamespace

from naiad.testing.blas import Blas

hipblas = SimpleNamespace(HipblasLt=Blas)
