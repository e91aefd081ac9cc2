// What the stand-in for libcuda remembers, and the checks that its functions share.
#pragma once

#include <cuda.h>
#include <sys/mman.h>

#include <deque>
#include <functional>
#include <map>
#include <mutex>
#include <set>
#include <string>
#include <vector>

// Python reads a cubin and runs its kernel. `stand_in/__init__.py` has the same structures.
struct KernelInfo {
  char name[256];
  int capability, only_this_chip, threads, parameter_bytes, parameter_count;
  int offsets[256], sizes[256];
};

struct Run {
  int kernel, cooperative, overlaps;
  unsigned grid[3], block[3], shared_bytes;
  CUstream stream;
  CUcontext context;
  const char *parameters;
  int range_count;
  const CUdeviceptr *ranges;  // Pairs of address and size that the kernel can reach.
};

struct Tiling {
  int element, rank, swizzle, fills_with_nan;
  void *address;
  const cuuint64_t *sizes, *strides;
  const cuuint32_t *box;
};

struct Device {
  int capability, shared_bytes;
  size_t free_bytes;
  CUcontext primary;
  double clock;  // In milliseconds.
};

struct Work {
  std::function<CUresult()> run;
  std::vector<CUdeviceptr> addresses;
  CUlibrary library;
};

struct CUgraph_st {
  std::vector<Work> nodes;
  bool invalidated;
};

struct CUstream_st {
  CUcontext context;
  std::deque<Work> queue;
  CUgraph capture;
};

struct CUctx_st {
  Device *device;
  CUstream null_stream;
  CUresult fault;  // Once a kernel has failed, everything in its context does.
};

struct CUevent_st {
  CUcontext context;
  bool timed, recorded, complete;
  double time;
};

struct CUfunc_st {
  CUlibrary library;
  CUcontext context;  // Null in the handle that stands for a CUkernel.
};

struct CUlib_st {
  int id;
  KernelInfo info;
  CUfunc_st kernel;
  std::map<Device *, int> shared_limits;
};

struct Allocation {
  size_t size;
  Device *device;  // Null for pinned host memory.
};

// Handles differ from ordinals, so that confusing the two shows.
constexpr CUdevice kFirstDevice = 100;
constexpr int kDefaultShared = 48 << 10, kMultiprocessors = 2, kThreadsEach = 2048;

inline struct State {
  std::recursive_mutex mutex;
  int version = CUDA_VERSION;
  bool initialized = false;
  int (*describe)(const void *cubin, KernelInfo *info);
  int (*run)(const Run *run, double *milliseconds);
  void (*encode)(const Tiling *tiling, CUtensorMap *map);
  std::vector<Device *> devices;
  std::set<CUcontext> contexts;
  std::set<CUstream> streams;
  std::set<CUevent> events;
  std::set<CUlibrary> libraries;
  std::set<CUfunction> functions;
  std::map<CUdeviceptr, Allocation> allocations;
  // What the real driver would let pass, and whose outcome is undefined.
  std::string violations;
} state;

inline thread_local std::vector<CUcontext> context_stack;

inline void require(bool holds, CUresult otherwise = CUDA_ERROR_INVALID_VALUE) {
  if (!holds) throw otherwise;
}

template <class Body>
CUresult api(Body body) {
  std::lock_guard lock(state.mutex);
  try {
    require(state.initialized, CUDA_ERROR_NOT_INITIALIZED);
    body();
    return CUDA_SUCCESS;
  } catch (CUresult status) {
    return status;
  }
}

template <class Handle>
Handle known(const std::set<Handle> &all, Handle handle, CUresult status = CUDA_ERROR_INVALID_HANDLE) {
  require(all.count(handle), status);
  return handle;
}

inline Device *device_of(CUdevice handle) {
  size_t ordinal = handle - kFirstDevice;
  require(ordinal < state.devices.size(), CUDA_ERROR_INVALID_DEVICE);
  return state.devices[ordinal];
}

inline int ordinal_of(Device *device) {
  int ordinal = 0;
  while (state.devices[ordinal] != device) ++ordinal;
  return ordinal;
}

inline CUcontext current_context() {
  require(!context_stack.empty(), CUDA_ERROR_INVALID_CONTEXT);
  return context_stack.back();
}

inline CUcontext healthy(CUcontext context) {
  require(context->fault == CUDA_SUCCESS, context->fault);
  return context;
}

inline CUstream stream_of(CUstream handle) {
  bool is_null = !handle || handle == CU_STREAM_LEGACY;
  CUstream stream = is_null ? current_context()->null_stream : known(state.streams, handle);
  healthy(stream->context);
  return stream;
}

// Null if the range lies in no allocation.
inline const Allocation *allocation_of(CUdeviceptr address, size_t size = 1) {
  auto after = state.allocations.upper_bound(address);
  if (after == state.allocations.begin()) return nullptr;
  auto &[start, allocation] = *--after;
  return address + size <= start + allocation.size ? &allocation : nullptr;
}

// In the global mode of capture, which PyTorch uses, a call that may wait ruins every capture.
inline void refuse_during_capture() {
  bool refused = false;
  for (CUstream stream : state.streams)
    if (stream->capture) refused = stream->capture->invalidated = true;
  require(!refused, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
}

inline void enqueue(CUstream stream, Work work) {
  if (!stream->capture) return stream->queue.push_back(std::move(work));
  require(!stream->capture->invalidated, CUDA_ERROR_STREAM_CAPTURE_INVALIDATED);
  stream->capture->nodes.push_back(std::move(work));
}

// Work runs as late as it may: when its stream is waited for. Only then is device memory mapped.
inline void finish(CUstream stream) {
  auto protect = [](int access) {
    for (auto &[address, allocation] : state.allocations)
      if (allocation.device) mprotect(reinterpret_cast<void *>(address), allocation.size, access);
  };
  protect(PROT_READ | PROT_WRITE);
  for (; !stream->queue.empty(); stream->queue.pop_front())
    if (!stream->context->fault) stream->context->fault = stream->queue.front().run();
  protect(PROT_NONE);
  healthy(stream->context);
}

template <class Test>
bool any_queued(Test test) {
  for (CUstream stream : state.streams)
    for (const Work &work : stream->queue)
      if (test(work)) return true;
  return false;
}
