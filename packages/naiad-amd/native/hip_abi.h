// The part of HIP's binary interface that a launch uses, so that building needs no ROCm. The tests
// compare it with AMD's hip_runtime_api.h.
#pragma once

namespace naiad::hip {

using Status = int;
using Handle = void*;

constexpr Status kSuccess = 0;
constexpr int kCaptureStatusNone = 0;

struct Functions {
  // The sizes are those of the grid, of a program, and of dynamic shared memory.
  Status (*launch)(Handle function, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned,
                   unsigned, Handle stream, void** parameters, void** extra);
  Status (*launch_cooperative)(Handle function, unsigned, unsigned, unsigned, unsigned, unsigned,
                               unsigned, unsigned, Handle stream, void** parameters);
  Status (*get_device)(int* device);
  Status (*set_device)(int device);
  Status (*stream_is_capturing)(Handle stream, int* status);
};

}  // namespace naiad::hip
