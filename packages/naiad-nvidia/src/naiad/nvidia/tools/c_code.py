"""Kernels that C calls: the cubin as an array, and a launch through the CUDA driver."""

from __future__ import annotations

import os
import textwrap

from naiad.backends import tensor_maps
from naiad.compiler import CompiledKernel
from naiad.knobs.tools import find_in_cuda
from naiad.nvidia.architectures import WARP_SIZE
from naiad.nvidia.libcuda import MapElement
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
        recipes = tensor_maps.read_recipes(metadata._asdict())
        scratch_bytes = getattr(metadata, "global_scratch_size", 0)
        parameters = [f"&arguments[{at}]" for at in range(count)]
        parameters += [f"&map{at}" for at in range(len(recipes))] + ["&scratch"] * bool(
            scratch_bytes
        )
        source = _SOURCE.format(
            symbol=variant.symbol,
            cubin=textwrap.fill(", ".join(map(str, kernel.kernel)), 100),
            entry=string(metadata.entry),
            threads=metadata.num_warps * WARP_SIZE,
            shared=metadata.shared,
            must_ask=str(metadata.shared > _SHARED_WITHOUT_ASKING).lower(),
            cooperative=str(metadata.launch_cooperative_grid).lower(),
            overlaps=str(overlaps_previous(metadata._asdict())).lower(),
            maps="".join(_encoding(f"map{at}", recipe) for at, recipe in enumerate(recipes)),
            allocate=_ALLOCATE.format(size=scratch_bytes) if scratch_bytes else "",
            parameters=", ".join(parameters) or "arguments",
            free=_FREE if scratch_bytes else "",
        )
        return Definition(source)


def _product(product: tensor_maps.Product) -> str:
    factors = [
        f"(uint64_t)({'int' if signed else 'uint'}{max(bits, 8)}_t)arguments[{argument}]"
        for argument, bits, signed in product.factors
    ]
    return " * ".join([f"UINT64_C({product.coefficient})", *factors])


def _encoding(name: str, recipe: tensor_maps.Recipe) -> str:
    return _ENCODING.format(
        name=name,
        rank=len(recipe.box),
        base=recipe.base,
        element=MapElement.of(recipe.element).name,
        sizes=", ".join(map(_product, recipe.sizes)),
        strides=", ".join([*map(_product, recipe.strides), "0"]),
        box=", ".join(map(str, recipe.box)),
        swizzle=f"{recipe.swizzle}B" if recipe.swizzle else "NONE",
        nan_fill=_product(recipe.nan_fill),
        alignment=tensor_maps.ALIGNMENT,
        size_limit=tensor_maps.SIZE_LIMIT,
        stride_limit=tensor_maps.STRIDE_LIMIT,
    )


_ENCODING = """\
  CUtensorMap {name} __attribute__((aligned(128)));
  memset(&{name}, 0, sizeof {name});
  {{
    const cuuint64_t sizes[] = {{{sizes}}};
    const cuuint64_t strides[] = {{{strides}}};
    const cuuint32_t box[] = {{{box}}}, steps[] = {{1, 1, 1, 1, 1}};
    // The kernel makes the same test, and does without a map that fails it.
    bool fits = arguments[{base}] != 0 && arguments[{base}] % {alignment} == 0;
    for (int axis = 0; axis < {rank}; ++axis)
      fits = fits && sizes[axis] != 0 && sizes[axis] < UINT64_C({size_limit}) &&
             strides[axis] % {alignment} == 0 && strides[axis] < UINT64_C({stride_limit});
    if (fits)
      status = cuTensorMapEncodeTiled(
          &{name}, CU_TENSOR_MAP_DATA_TYPE_{element}, {rank}, (void *)(uintptr_t)arguments[{base}],
          sizes, strides, box, steps, CU_TENSOR_MAP_INTERLEAVE_NONE,
          CU_TENSOR_MAP_SWIZZLE_{swizzle}, CU_TENSOR_MAP_L2_PROMOTION_L2_128B,
          ({nan_fill}) != 0 ? CU_TENSOR_MAP_FLOAT_OOB_FILL_NAN_REQUEST_ZERO_FMA
              : CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE);
    if (status != CUDA_SUCCESS) return status;
  }}
"""

_ALLOCATE = """\
  CUdeviceptr scratch;
  status = cuMemAllocAsync(&scratch, (size_t){size} * grid[0] * grid[1] * grid[2], stream);
  if (status != CUDA_SUCCESS) return status;
"""

_FREE = """\
  const CUresult freed = cuMemFreeAsync(scratch, stream);
  if (status == CUDA_SUCCESS) status = freed;
"""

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
{maps}{allocate}\
  void *parameters[] = {{{parameters}}};
  status = cuLaunchKernelEx(&config, (CUfunction)kernel, parameters, NULL);
{free}\
  return status;
}}
"""
