// The part of roctracer's binary interface that naiad uses, so that building needs no ROCm.
// The tests' stand-in checks each number and offset against AMD's headers.
#pragma once

#include <cstddef>
#include <cstdint>

namespace naiad::profiler::roctracer_abi {

using Status = int;
using Pool = void;

constexpr uint32_t kOperationDomain = 2, kCallDomain = 3, kRangeDomain = 6;
constexpr uint32_t kEnter = 0, kDispatch = 0, kRangePush = 1, kRangePop = 2;

struct Call {
  const char* name;
  bool is_graph;
};

// The library gives their numbers. An older one may lack some.
constexpr Call kLaunches[] = {
    {"hipModuleLaunchKernel", false},    {"hipModuleLaunchCooperativeKernel", false},
    {"hipExtModuleLaunchKernel", false}, {"hipHccModuleLaunchKernel", false},
    {"hipDrvLaunchKernelEx", false},     {"hipLaunchKernel", false},
    {"hipLaunchKernelExC", false},       {"hipLaunchCooperativeKernel", false},
    {"hipExtLaunchKernel", false},       {"hipGraphLaunch", true},
};

struct CallData {
  uint64_t correlation;
  uint32_t phase;
};

struct RangeData {
  const char* message;
};

struct Record {
  uint32_t domain, kind, operation;
  uint64_t correlation, start, end;
  int device;
  uint64_t queue;
  const char* name;
};

using Callback = void(uint32_t domain, uint32_t id, const void* data, void* user);
using Delivery = void(const char* begin, const char* end, void* user);

struct Properties {
  uint32_t mode;
  size_t buffer_bytes;
  void *allocate, *allocate_user;
  Delivery* deliver;
  void* deliver_user;
};

}  // namespace naiad::profiler::roctracer_abi
