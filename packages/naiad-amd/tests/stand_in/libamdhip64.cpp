// The face of a stand-in for HIP. AMD's header checks each function's type and gives the constants.
// Every call goes to Python with its arguments as words.
#include <hip/hip_runtime_api.h>

#include <cstddef>
#include <cstdint>
#include <map>
#include <string>
#include <type_traits>

#include "hip_abi.h"

namespace {

int (*answer)(const char* name, const int64_t* arguments, int count);

template <class... Arguments>
hipError_t forward(const char* name, Arguments... arguments) {
  const int64_t words[] = {int64_t(arguments)..., 0};
  return hipError_t(answer(name, words, sizeof...(arguments)));
}

// The size of each parameter, and after a colon that of a number or a handle that it points to.
template <class Parameter>
std::string size_of() {
  using Target = std::remove_pointer_t<Parameter>;
  std::string size = " " + std::to_string(sizeof(Parameter));
  if constexpr (std::is_pointer_v<Parameter> && std::is_scalar_v<Target>)
    size += ":" + std::to_string(sizeof(Target));
  return size;
}

template <class Status, class... Parameters>
std::string signature(Status (*)(Parameters...)) {
  static_assert(sizeof(Status) == sizeof(int));
  return (std::string() + ... + size_of<Parameters>());
}

std::map<std::string, std::string> signatures;

}  // namespace

#define FUNCTION(name, parameters, ...)                                           \
  extern "C" hipError_t name parameters { return forward(#name, ##__VA_ARGS__); } \
  static const std::string& name##_signature = signatures[#name] =                \
      signature<hipError_t>(static_cast<hipError_t(*) parameters>(name));
#define LAUNCH                                                                                \
  hipFunction_t f, unsigned x, unsigned y, unsigned z, unsigned bx, unsigned by, unsigned bz, \
      unsigned shared, hipStream_t s, void **values

// clang-format off
FUNCTION(hipDeviceGetAttribute, (int *out, hipDeviceAttribute_t which, int d), out, which, d)
FUNCTION(hipDeviceSynchronize, ())
FUNCTION(hipEventCreateWithFlags, (hipEvent_t *out, unsigned flags), out, flags)
FUNCTION(hipEventDestroy, (hipEvent_t e), e)
FUNCTION(hipEventElapsedTime, (float *out, hipEvent_t a, hipEvent_t b), out, a, b)
FUNCTION(hipEventRecord, (hipEvent_t e, hipStream_t s), e, s)
FUNCTION(hipFree, (void *address), address)
FUNCTION(hipGetDevice, (int *out), out)
FUNCTION(hipGetDeviceCount, (int *out), out)
FUNCTION(hipGetDevicePropertiesR0600, (hipDeviceProp_t *out, int d), out, d)
FUNCTION(hipGetLastError, ())
FUNCTION(hipHostMalloc, (void **out, size_t size, unsigned flags), out, size, flags)
FUNCTION(hipMalloc, (void **out, size_t size), out, size)
FUNCTION(hipMemcpyAsync, (void *to, const void *from, size_t size, hipMemcpyKind kind, hipStream_t s), to, from, size, kind, s)
FUNCTION(hipMemsetD32Async, (hipDeviceptr_t to, int value, size_t count, hipStream_t s), to, value, count, s)
FUNCTION(hipModuleGetFunction, (hipFunction_t *out, hipModule_t m, const char *name), out, m, name)
FUNCTION(hipModuleLaunchCooperativeKernel, (LAUNCH), f, x, y, z, bx, by, bz, shared, s, values)
FUNCTION(hipModuleLaunchKernel, (LAUNCH, void **extra), f, x, y, z, bx, by, bz, shared, s, values, extra)
FUNCTION(hipModuleLoadData, (hipModule_t *out, const void *image), out, image)
FUNCTION(hipModuleOccupancyMaxActiveBlocksPerMultiprocessor, (int *out, hipFunction_t f, int threads, size_t shared), out, f, threads, shared)
FUNCTION(hipModuleUnload, (hipModule_t m), m)
FUNCTION(hipPointerGetAttribute, (void *out, hipPointer_attribute which, hipDeviceptr_t address), out, which, address)
FUNCTION(hipSetDevice, (int d), d)
FUNCTION(hipStreamIsCapturing, (hipStream_t s, hipStreamCaptureStatus *out), s, out)
FUNCTION(hipStreamSynchronize, (hipStream_t s), s)
FUNCTION(hipThreadExchangeStreamCaptureMode, (hipStreamCaptureMode *mode), mode)
// clang-format on

// `constants.inc` names those that naiad or the stand-in uses.
#define CONSTANT(name) {#name, int64_t(name)},
static const std::map<std::string, int64_t> kConstants = {
#include "constants.inc"
    {"properties", sizeof(hipDeviceProp_t)},
    {"gcnArchName", offsetof(hipDeviceProp_t, gcnArchName)},
    {"kSuccess", naiad::hip::kSuccess},
    {"kCaptureStatusNone", naiad::hip::kCaptureStatusNone},
};

const char* hipGetErrorName(hipError_t status) {
  for (auto& [name, value] : kConstants)
    if (value == status && name.rfind("hipError", 0) == 0) return name.c_str();
  return "hipErrorUnknown";
}

const char* hipGetErrorString(hipError_t) { return "as the stand-in found"; }

extern "C" {
void stand_in_connect(decltype(answer) function) { answer = function; }
int64_t stand_in_constant(const char* name) { return kConstants.at(name); }
const char* stand_in_signature(const char* name) { return signatures.at(name).c_str(); }

bool stand_in_launcher_agrees() {
  const naiad::hip::Functions ours{};
  return signature(ours.launch) == signatures["hipModuleLaunchKernel"] &&
         signature(ours.launch_cooperative) == signatures["hipModuleLaunchCooperativeKernel"] &&
         signature(ours.get_device) == signatures["hipGetDevice"] &&
         signature(ours.set_device) == signatures["hipSetDevice"] &&
         signature(ours.stream_is_capturing) == signatures["hipStreamIsCapturing"];
}
}
