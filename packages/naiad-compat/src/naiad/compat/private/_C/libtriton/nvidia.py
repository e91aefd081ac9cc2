"""The cuBLAS handle that Triton's tutorials compare with."""

from types import SimpleNamespace

from naiad.testing.blas import Blas

cublas = SimpleNamespace(CublasLt=Blas)
