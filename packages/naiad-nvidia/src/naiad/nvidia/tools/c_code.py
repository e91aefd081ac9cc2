"""Kernels that C calls: the cubin as an array, and a launch through the CUDA driver."""

from __future__ import annotations

import os
import textwrap

from naiad.compiler import CompiledKernel
from naiad.knobs.tools import find_in_cuda
from naiad.nvidia.architectures import WARP_SIZE
from naiad.nvidia.loading import overlaps_previous
from naiad.tools.c_code.platforms import Definition, Dependencies, Platform
from naiad.tools.c_code.spelling import string
from naiad.tools.c_code.variants import Parameter, Variant

#: A kernel that needs more shared memory must ask each device for it.
_SHARED_WITHOUT_ASKING = 48 << 10


class CUDAPlatform(Platform):
    status, success = "CUresult", "CUDA_SUCCESS"
    context_type, context_name = "CUstream", "stream"

    def preamble(self) -> str:
        return "#include <cuda.h>\n"

    def pointer_type(self, parameter: Parameter) -> str:
        return "CUdeviceptr"

    def refusal(self, name: str, reason: str) -> str:
        return "CUDA_ERROR_INVALID_VALUE"

    def dependencies(self) -> Dependencies:
        # The program links the driver, so building needs none.
        header = find_in_cuda("include/cuda.h")
        return Dependencies(include_dirs=[os.path.dirname(header)] if header else [])

    def define(self, kernel: CompiledKernel, variant: Variant) -> Definition:
        metadata, count = kernel.metadata, len(variant.parameters)
        source = _SOURCE.format(
            symbol=variant.symbol,
            cubin=textwrap.fill(", ".join(map(str, kernel.kernel)), 100),
            entry=string(metadata.entry),
            threads=metadata.num_warps * WARP_SIZE,
            shared=metadata.shared,
            must_ask=str(metadata.shared > _SHARED_WITHOUT_ASKING).lower(),
            cooperative=str(metadata.launch_cooperative_grid).lower(),
            overlaps=str(overlaps_previous(metadata._asdict())).lower(),
            parameters=", ".join(f"&arguments[{at}]" for at in range(count)) or "arguments",
        )
        return Definition(source)


_SOURCE = """\
#include <pthread.h>

static const unsigned char {symbol}_cubin[] __attribute__((aligned(16))) = {{
{cubin}
}};

// A library belongs to no context, so one serves every device.
static pthread_mutex_t {symbol}_mutex = PTHREAD_MUTEX_INITIALIZER;
static CUlibrary {symbol}_library;
static CUkernel {symbol}_kernel;

static CUresult {symbol}_find(CUkernel *kernel) {{
  CUresult status = CUDA_SUCCESS;
  pthread_mutex_lock(&{symbol}_mutex);
  if (!{symbol}_library)
    status = cuLibraryLoadData(&{symbol}_library, {symbol}_cubin, NULL, NULL, 0, NULL, NULL, 0);
  if (status == CUDA_SUCCESS && !{symbol}_kernel)
    status = cuLibraryGetKernel(&{symbol}_kernel, {symbol}_library, {entry});
  *kernel = {symbol}_kernel;
  pthread_mutex_unlock(&{symbol}_mutex);
  return status;
}}

CUresult load_{symbol}(void) {{
  CUkernel kernel;
  CUfunction function;
  CUresult status = {symbol}_find(&kernel);
  // Loading is lazy. This makes it happen now, in the current context.
  return status == CUDA_SUCCESS ? cuKernelGetFunction(&function, kernel) : status;
}}

CUresult unload_{symbol}(void) {{
  pthread_mutex_lock(&{symbol}_mutex);
  CUresult status = {symbol}_library ? cuLibraryUnload({symbol}_library) : CUDA_SUCCESS;
  if (status == CUDA_SUCCESS) {{
    {symbol}_library = NULL;
    {symbol}_kernel = NULL;
  }}
  pthread_mutex_unlock(&{symbol}_mutex);
  return status;
}}

static CUresult {symbol}_launch(CUstream stream, const uint32_t grid[3], uint64_t *arguments) {{
  const unsigned threads = {threads}, shared_bytes = {shared};
  const bool must_ask = {must_ask}, cooperative = {cooperative}, overlaps_previous = {overlaps};
  CUkernel kernel;
  CUresult status = {symbol}_find(&kernel);
  if (status == CUDA_SUCCESS && must_ask) {{
    CUdevice device;
    status = cuCtxGetDevice(&device);
    if (status == CUDA_SUCCESS)
      status = cuKernelSetAttribute(CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
                                    (int)shared_bytes, kernel, device);
  }}
  if (status != CUDA_SUCCESS) return status;

  CUlaunchAttribute attributes[2];
  unsigned count = 0;
  memset(attributes, 0, sizeof attributes);
  if (cooperative) {{
    attributes[count].id = CU_LAUNCH_ATTRIBUTE_COOPERATIVE;
    attributes[count++].value.cooperative = 1;
  }}
  if (overlaps_previous) {{
    attributes[count].id = CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION;
    attributes[count++].value.programmaticStreamSerializationAllowed = 1;
  }}
  const CUlaunchConfig config = {{grid[0], grid[1], grid[2], threads, 1, 1, shared_bytes,
                                 stream, count ? attributes : NULL, count}};
  void *parameters[] = {{{parameters}}};
  return cuLaunchKernelEx(&config, (CUfunction)kernel, parameters, NULL);
}}
"""
