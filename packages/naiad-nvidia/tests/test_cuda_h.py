"""What naiad declares of the driver's interface is what NVIDIA's cuda.h declares."""

import ctypes
from pathlib import Path

from naiad.backends.gpu.library import PointerAttribute, Status
from naiad.nvidia import libcuda

from .stand_in import compile_with_cuda_h

PRELUDE = """
#include <cuda.h>
#include <cstddef>
#include <type_traits>
#include "cuda_abi.h"
using namespace naiad::cuda;

// What the calling convention sees of a type: its size, and whether it is a float.
template <class T> constexpr int kind = int(sizeof(T)) * (std::is_floating_point_v<T> ? -1 : 1);
template <int... Kinds> struct List {};
template <class R, class... P> List<kind<R>, kind<P>...> kinds(R (*)(P...));
template <class R, class P, class... Rest> List<kind<P>> result(R (*)(P *, Rest...));
#define SAME(a, b) static_assert(std::is_same_v<decltype(a), decltype(b)>);
#define FIELD(Ours, ours, Theirs, theirs) \\
  static_assert(offsetof(Ours, ours) == offsetof(Theirs, theirs));
"""

LAUNCHER = """
static_assert(kSuccess == CUDA_SUCCESS && kCaptureStatusNone == CU_STREAM_CAPTURE_STATUS_NONE);
static_assert(kAttributeCooperative == CU_LAUNCH_ATTRIBUTE_COOPERATIVE);
static_assert(kAttributeProgrammaticStreamSerialization ==
              CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION);
static_assert(kInterleaveNone == CU_TENSOR_MAP_INTERLEAVE_NONE);
static_assert(kPromote128Bytes == CU_TENSOR_MAP_L2_PROMOTION_L2_128B);
static_assert(kFillWithZero == CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE);
static_assert(kFillWithNan == CU_TENSOR_MAP_FLOAT_OOB_FILL_NAN_REQUEST_ZERO_FMA);
static_assert(sizeof(TensorMap) == sizeof(CUtensorMap) && alignof(TensorMap) >= alignof(CUtensorMap));
static_assert(sizeof(LaunchAttribute) == sizeof(CUlaunchAttribute));
static_assert(sizeof(LaunchConfig) == sizeof(CUlaunchConfig));
FIELD(LaunchAttribute, value, CUlaunchAttribute, value)
FIELD(LaunchConfig, block, CUlaunchConfig, blockDimX)
FIELD(LaunchConfig, shared_bytes, CUlaunchConfig, sharedMemBytes)
FIELD(LaunchConfig, stream, CUlaunchConfig, hStream)
FIELD(LaunchConfig, attributes, CUlaunchConfig, attrs)
FIELD(LaunchConfig, attribute_count, CUlaunchConfig, numAttrs)
SAME(kinds(Functions().launch_kernel), kinds(cuLaunchKernelEx))
SAME(kinds(Functions().context_device), kinds(cuCtxGetDevice))
SAME(kinds(Functions().push_context), kinds(cuCtxPushCurrent))
SAME(kinds(Functions().pop_context), kinds(cuCtxPopCurrent))
SAME(kinds(Functions().stream_is_capturing), kinds(cuStreamIsCapturing))
SAME(kinds(Functions().encode_tensor_map), kinds(cuTensorMapEncodeTiled))
"""

PREFIXES = {
    Status: "CUDA_ERROR_",
    libcuda.Status: "CUDA_ERROR_",
    libcuda.DeviceAttribute: "CU_DEVICE_ATTRIBUTE_",
    libcuda.FunctionAttribute: "CU_FUNC_ATTRIBUTE_",
    PointerAttribute: "CU_POINTER_ATTRIBUTE_",
    libcuda.MapElement: "CU_TENSOR_MAP_DATA_TYPE_",
}


def kind(ctype):
    return ctypes.sizeof(ctype) * (-1 if ctype is ctypes.c_float else 1)


def python_declarations():
    for enumeration, prefix in PREFIXES.items():
        for member in enumeration:
            yield f"static_assert({prefix}{member.name} == {member.value});"
    for span, value in libcuda.MAP_SWIZZLES.items():
        yield f"static_assert(CU_TENSOR_MAP_SWIZZLE_{f'{span}B' if span else 'NONE'} == {value});"
    for symbol, parameters in libcuda.PROTOTYPES.items():
        kinds = ", ".join(str(kind(each)) for each in (ctypes.c_int, *parameters))
        yield f"static_assert(&{symbol} == &{symbol.partition('_')[0]});"
        yield f"SAME(kinds({symbol}), (List<{kinds}>{{}}))"
        if parameters and hasattr(parameters[0], "contents"):
            yield f"SAME(result({symbol}), List<{kind(parameters[0]._type_)}>{{}})"


def test_constants_structures_and_prototypes_agree(tmp_path):
    source = tmp_path / "agreement.cpp"
    source.write_text("\n".join([PRELUDE, LAUNCHER, *python_declarations()]))
    native = Path(__file__).parents[1] / "native"
    compile_with_cuda_h("-fsyntax-only", "-Wno-tautological-compare", "-I", native, source)
