// The part of the CUDA driver's binary interface that a launch uses, so that building needs no
// CUDA. The tests compare it with NVIDIA's cuda.h.
#pragma once

#include <cstdint>

namespace naiad::cuda {

using Status = int;
using Handle = void*;

constexpr Status kSuccess = 0;
constexpr int kCaptureStatusNone = 0;
constexpr int kAttributeCooperative = 2;
constexpr int kAttributeProgrammaticStreamSerialization = 6;
constexpr int kInterleaveNone = 0, kPromote128Bytes = 2, kFillWithZero = 0, kFillWithNan = 1;

struct alignas(128) TensorMap {
  uint64_t opaque[16];
};

struct LaunchAttribute {
  int id;
  alignas(8) int value;  // The first member of a union of 64 bytes.
  char rest_of_value[60];
};

struct LaunchConfig {
  unsigned grid[3], block[3], shared_bytes;
  Handle stream;
  LaunchAttribute* attributes;
  unsigned attribute_count;
};

struct Functions {
  Status (*launch_kernel)(const LaunchConfig*, Handle kernel, void** parameters, void** extra);
  Status (*context_device)(int* device);
  Status (*push_context)(Handle context);
  Status (*pop_context)(Handle* context);
  Status (*stream_is_capturing)(Handle stream, int* status);
  Status (*encode_tensor_map)(TensorMap*, int element, uint32_t rank, void* address,
                              const uint64_t* sizes, const uint64_t* strides, const uint32_t* box,
                              const uint32_t* steps, int interleave, int swizzle, int promotion,
                              int fill);
};

}  // namespace naiad::cuda
