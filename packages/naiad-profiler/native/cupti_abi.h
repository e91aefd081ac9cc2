// The part of CUPTI's binary interface that naiad uses, so that building needs no CUDA toolkit.
// The tests' stand-in checks each number and offset against NVIDIA's headers.
#pragma once

#include <cstddef>
#include <cstdint>

namespace naiad::profiler::cupti_abi {

using Result = int;
using Handle = void*;

constexpr int kDriverDomain = 1, kRuntimeDomain = 2, kResourceDomain = 3, kNvtxDomain = 5;
constexpr int kEnter = 0;
constexpr int kConcurrentKernel = 10;
constexpr uint32_t kForcedFlush = 1;

struct Call {
  int domain;
  uint32_t id;
  bool is_graph;
};

// Each with its variant for per-thread streams.
constexpr Call kLaunches[] = {
    {kDriverDomain, 307, false},  {kDriverDomain, 442, false},   // cuLaunchKernel
    {kDriverDomain, 477, false},  {kDriverDomain, 478, false},   // cuLaunchCooperativeKernel
    {kDriverDomain, 652, false},  {kDriverDomain, 653, false},   // cuLaunchKernelEx
    {kDriverDomain, 514, true},   {kDriverDomain, 515, true},    // cuGraphLaunch
    {kRuntimeDomain, 211, false}, {kRuntimeDomain, 214, false},  // cudaLaunchKernel
    {kRuntimeDomain, 269, false}, {kRuntimeDomain, 270, false},  // cudaLaunchCooperativeKernel
    {kRuntimeDomain, 430, false}, {kRuntimeDomain, 431, false},  // cudaLaunchKernelExC
    {kRuntimeDomain, 311, true},  {kRuntimeDomain, 312, true},   // cudaGraphLaunch
};
constexpr uint32_t kContextDestroying = 2, kGraphNodeCreated = 13, kGraphNodeCloned = 20;
constexpr uint32_t kRangePushA = 8, kRangePushEx = 10, kRangePop = 11;
constexpr uint32_t kDomainRangePushEx = 33, kDomainRangePop = 34;

struct CallbackData {
  int site;
  const char* function_name;
  const void* parameters;
  void* return_value;
  const char* symbol_name;
  Handle context;
  uint32_t context_id;
  uint64_t* scratch;
  uint32_t correlation;
};

struct ResourceData {
  Handle context, stream;
  void* descriptor;
};

struct GraphData {
  Handle graph, original_graph, node, original_node;
};

struct NvtxData {
  const char* function_name;
  const void* const* parameters;
};

constexpr int32_t kAsciiMessage = 1;

struct NvtxAttributes {
  char before[32];
  int32_t message_type;
  const char* message;
};

// What every version of the record of a kernel starts with, from CUDA 11 on.
struct KernelRecord {
  int kind;
  char caches[12];
  uint64_t start, end, completed;
  uint32_t device, context, stream;
  char sizes[40];
  uint32_t correlation;
  int64_t grid_id;
  const char* name;
  char launch[32];
  uint64_t graph_node;
};

constexpr int kSamplingPeriod = 1, kStallReasons = 2, kCollectionMode = 5, kStartStopControl = 6;
constexpr int kDataBuffer = 8;
constexpr uint64_t kKernelSerialized = 2;
constexpr size_t kStallNameBytes = 128;

struct Attribute {
  int type;
  Result status;
  uint64_t data[3];
};

struct Stall {
  uint32_t reason, samples;
};

struct SampledPc {
  size_t size;
  uint64_t cubin_crc, offset;
  uint32_t function_index, padding;
  char* function_name;
  size_t stall_count;
  Stall* stalls;
  uint32_t correlation;
};

struct SamplingData {
  size_t size, capacity;
  uint64_t total_samples, dropped_samples;
  size_t count, remaining;
  uint64_t range;
  SampledPc* pcs;
  uint64_t system_samples;
  uint8_t is_hardware_buffer_full;
};

// Each call for sampling takes its own size, a null pointer, a context, and up to three more words.
struct SamplingCall {
  size_t size;
  void* reserved;
  Handle context;
  uint64_t words[3];
};

using Callback = void(void* user, int domain, uint32_t id, const void* data);
using BufferRequest = void(uint8_t** buffer, size_t* size, size_t* most_records);
using BufferDelivery = void(Handle context, uint32_t stream, uint8_t* buffer, size_t size,
                            size_t valid_bytes);

}  // namespace naiad::profiler::cupti_abi
