// A stand-in for libcuda. cuda.h gives each function its symbol and checks its type, and the
// comments there give the errors. Kernels run on naiad-sim.
#include <cstring>

#include "state.h"

namespace {

CUstream new_stream(CUcontext context) {
  return *state.streams.insert(new CUstream_st{context, {}, nullptr}).first;
}

CUcontext new_context(Device *device) {
  CUcontext context = *state.contexts.insert(new CUctx_st{device, nullptr, CUDA_SUCCESS}).first;
  context->null_stream = new_stream(context);
  return context;
}

void require_binary_for(Device *device, CUlibrary library) {
  int built = library->info.capability, chip = device->capability;
  bool suits = library->info.only_this_chip ? built == chip : built / 10 == chip / 10 && built <= chip;
  require(suits, CUDA_ERROR_NO_BINARY_FOR_GPU);
}

int resident_blocks(Device *device, int threads, size_t shared_bytes) {
  return std::min<size_t>(kThreadsEach / threads, device->shared_bytes / std::max<size_t>(shared_bytes, 1));
}

CUlibrary library_of(CUkernel kernel) {
  CUfunction handle = known(state.functions, reinterpret_cast<CUfunction>(kernel));
  require(!handle->context, CUDA_ERROR_INVALID_HANDLE);
  return handle->library;
}

const std::map<CUresult, const char *> kNames = {
#define NAMED(status) {status, #status}
    NAMED(CUDA_ERROR_ASSERT),         NAMED(CUDA_ERROR_COOPERATIVE_LAUNCH_TOO_LARGE),
    NAMED(CUDA_ERROR_ILLEGAL_ADDRESS), NAMED(CUDA_ERROR_INVALID_CONTEXT),
    NAMED(CUDA_ERROR_INVALID_DEVICE), NAMED(CUDA_ERROR_INVALID_HANDLE),
    NAMED(CUDA_ERROR_INVALID_IMAGE),  NAMED(CUDA_ERROR_INVALID_VALUE),
    NAMED(CUDA_ERROR_NO_BINARY_FOR_GPU), NAMED(CUDA_ERROR_NO_DEVICE),
    NAMED(CUDA_ERROR_NOT_FOUND),      NAMED(CUDA_ERROR_NOT_INITIALIZED),
    NAMED(CUDA_ERROR_NOT_READY),      NAMED(CUDA_ERROR_OUT_OF_MEMORY),
    NAMED(CUDA_ERROR_STREAM_CAPTURE_INVALIDATED), NAMED(CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED),
};

}  // namespace

// For the tests.

extern "C" {
void stand_in_connect(decltype(state.describe) describe, decltype(state.run) run,
                      decltype(state.encode) encode, int version) {
  state.describe = describe;
  state.run = run;
  state.encode = encode;
  if (version) state.version = version;
}
void stand_in_add_device(int capability, int shared_bytes, size_t memory_bytes) {
  state.devices.push_back(new Device{capability, shared_bytes, memory_bytes, nullptr, 0});
}
const char *stand_in_violations() { return state.violations.c_str(); }
int stand_in_libraries() { return state.libraries.size(); }
int stand_in_events() { return state.events.size(); }
int stand_in_allocations() { return state.allocations.size(); }
int stand_in_context_depth() { return context_stack.size(); }
}

// Errors, versions and devices.

CUresult cuGetErrorName(CUresult error, const char **name) {
  *name = kNames.count(error) ? kNames.at(error) : nullptr;
  return *name ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuGetErrorString(CUresult error, const char **text) {
  *text = kNames.count(error) ? "as the stand-in found" : nullptr;
  return *text ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuDriverGetVersion(int *version) {
  if (version) *version = state.version;
  return version ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuInit(unsigned flags) {
  if (flags) return CUDA_ERROR_INVALID_VALUE;
  state.initialized = !state.devices.empty();
  return state.initialized ? CUDA_SUCCESS : CUDA_ERROR_NO_DEVICE;
}

CUresult cuDeviceGetCount(int *count) {
  return api([&] { *count = state.devices.size(); });
}

CUresult cuDeviceGet(CUdevice *device, int ordinal) {
  return api([&] { device_of(*device = kFirstDevice + ordinal); });
}

CUresult cuDeviceGetAttribute(int *value, CUdevice_attribute attribute, CUdevice handle) {
  return api([&] {
    Device *device = device_of(handle);
    const std::map<CUdevice_attribute, int> values = {
        {CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_X, 2147483647},
        {CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Y, 65535},
        {CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Z, 65535},
        {CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK, kDefaultShared},
        {CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN, device->shared_bytes},
        {CU_DEVICE_ATTRIBUTE_WARP_SIZE, 32},
        {CU_DEVICE_ATTRIBUTE_MAX_REGISTERS_PER_BLOCK, 65536},
        {CU_DEVICE_ATTRIBUTE_CLOCK_RATE, 1410000},
        {CU_DEVICE_ATTRIBUTE_MEMORY_CLOCK_RATE, 1215000},
        {CU_DEVICE_ATTRIBUTE_GLOBAL_MEMORY_BUS_WIDTH, 5120},
        {CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE, 4096},
        {CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, kMultiprocessors},
        {CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR, kThreadsEach},
        {CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, device->capability / 10},
        {CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, device->capability % 10},
    };
    require(values.count(attribute));
    *value = values.at(attribute);
  });
}

// Contexts.

CUresult cuDevicePrimaryCtxRetain(CUcontext *context, CUdevice handle) {
  return api([&] {
    Device *device = device_of(handle);
    if (!device->primary) device->primary = new_context(device);
    *context = device->primary;
  });
}

CUresult cuCtxCreate(CUcontext *context, CUctxCreateParams *, unsigned, CUdevice handle) {
  return api([&] { context_stack.push_back(*context = new_context(device_of(handle))); });
}

CUresult cuCtxPushCurrent(CUcontext context) {
  return api([&] { context_stack.push_back(known(state.contexts, context, CUDA_ERROR_INVALID_CONTEXT)); });
}

CUresult cuCtxPopCurrent(CUcontext *popped) {
  return api([&] {
    CUcontext context = current_context();
    if (popped) *popped = context;
    context_stack.pop_back();
  });
}

CUresult cuCtxGetCurrent(CUcontext *context) {
  return api([&] { *context = context_stack.empty() ? nullptr : context_stack.back(); });
}

CUresult cuCtxGetDevice(CUdevice *device) {
  return api([&] { *device = kFirstDevice + ordinal_of(current_context()->device); });
}

CUresult cuCtxSynchronize() {
  return api([&] {
    CUcontext context = current_context();
    refuse_during_capture();
    for (CUstream stream : state.streams)
      if (stream->context == context) finish(stream);
  });
}

// Streams, graphs and events.

CUresult cuStreamCreate(CUstream *stream, unsigned flags) {
  return api([&] {
    require(flags == CU_STREAM_NON_BLOCKING, CUDA_ERROR_NOT_SUPPORTED);  // PyTorch's kind.
    *stream = new_stream(current_context());
  });
}

CUresult cuStreamSynchronize(CUstream handle) {
  return api([&] {
    CUstream stream = stream_of(handle);
    refuse_during_capture();
    finish(stream);
  });
}

CUresult cuStreamBeginCapture(CUstream handle, CUstreamCaptureMode mode) {
  return api([&] {
    require(handle && mode == CU_STREAM_CAPTURE_MODE_GLOBAL && !stream_of(handle)->capture);
    handle->capture = new CUgraph_st{};
  });
}

CUresult cuStreamIsCapturing(CUstream handle, CUstreamCaptureStatus *status) {
  return api([&] {
    CUgraph graph = stream_of(handle)->capture;
    *status = !graph               ? CU_STREAM_CAPTURE_STATUS_NONE
              : graph->invalidated ? CU_STREAM_CAPTURE_STATUS_INVALIDATED
                                   : CU_STREAM_CAPTURE_STATUS_ACTIVE;
  });
}

CUresult cuStreamEndCapture(CUstream handle, CUgraph *graph) {
  return api([&] {
    require(*graph = stream_of(handle)->capture);
    handle->capture = nullptr;
    require(!(*graph)->invalidated, CUDA_ERROR_STREAM_CAPTURE_INVALIDATED);
  });
}

CUresult cuGraphInstantiate(CUgraphExec *executable, CUgraph graph, unsigned long long) {
  return api([&] { *executable = reinterpret_cast<CUgraphExec>(graph); });
}

CUresult cuGraphLaunch(CUgraphExec executable, CUstream handle) {
  return api([&] {
    for (const Work &node : reinterpret_cast<CUgraph>(executable)->nodes) {
      if (node.library && !state.libraries.count(node.library))
        state.violations += "a graph was launched after its code was unloaded\n";
      enqueue(stream_of(handle), node);
    }
  });
}

CUresult cuEventCreate(CUevent *event, unsigned flags) {
  return api([&] {
    require(flags <= (CU_EVENT_BLOCKING_SYNC | CU_EVENT_DISABLE_TIMING));
    bool timed = !(flags & CU_EVENT_DISABLE_TIMING);
    state.events.insert(*event = new CUevent_st{healthy(current_context()), timed, false, false, 0});
  });
}

CUresult cuEventDestroy(CUevent event) {
  return api([&] { state.events.erase(known(state.events, event)); });
}

CUresult cuEventRecord(CUevent event, CUstream handle) {
  return api([&] {
    CUstream stream = stream_of(handle);
    require(known(state.events, event)->context == stream->context, CUDA_ERROR_INVALID_HANDLE);
    event->recorded = true;
    event->complete = false;
    auto complete = [event] {
      event->complete = true;
      event->time = event->context->device->clock;
      return CUDA_SUCCESS;
    };
    enqueue(stream, {complete, {}, nullptr});
  });
}

CUresult cuEventElapsedTime(float *milliseconds, CUevent start, CUevent end) {
  return api([&] {
    for (CUevent event : {start, end})
      require(known(state.events, event)->recorded && event->timed, CUDA_ERROR_INVALID_HANDLE);
    require(start->complete && end->complete, CUDA_ERROR_NOT_READY);
    *milliseconds = end->time - start->time;
  });
}

// Memory.

CUresult cuMemAlloc(CUdeviceptr *address, size_t size) {
  return api([&] {
    Device *device = healthy(current_context())->device;
    require(size);
    refuse_during_capture();
    require(size <= device->free_bytes, CUDA_ERROR_OUT_OF_MEMORY);
    device->free_bytes -= size;
    // The pages are never unmapped, so an address is never used again.
    *address = CUdeviceptr(mmap(nullptr, size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
    state.allocations[*address] = {size, device};
  });
}

CUresult cuMemFree(CUdeviceptr address) {
  return api([&] {
    current_context();
    require(state.allocations.count(address) && state.allocations[address].device);
    refuse_during_capture();
    Allocation &freed = state.allocations[address];
    auto uses_it = [&](const Work &work) {
      for (CUdeviceptr used : work.addresses)
        if (allocation_of(used) == &freed) return true;
      return false;
    };
    if (any_queued(uses_it)) state.violations += "memory was freed while work on it was queued\n";
    freed.device->free_bytes += freed.size;
    state.allocations.erase(address);
  });
}

CUresult cuMemAllocAsync(CUdeviceptr *address, size_t size, CUstream handle) {
  CUresult status = api([&] { require(stream_of(handle)->context == current_context()); });
  return status ? status : cuMemAlloc(address, size);
}

CUresult cuMemFreeAsync(CUdeviceptr address, CUstream handle) {
  return api([&] {
    require(state.allocations.count(address));
    auto release = [address] {
      state.allocations[address].device->free_bytes += state.allocations[address].size;
      state.allocations.erase(address);
      return CUDA_SUCCESS;
    };
    enqueue(stream_of(handle), {release, {}, nullptr});
  });
}

CUresult cuMemHostRegister(void *address, size_t size, unsigned) {
  return api([&] {
    current_context();
    state.allocations[CUdeviceptr(address)] = {size, nullptr};
  });
}

CUresult cuPointerGetAttribute(void *answer, CUpointer_attribute attribute, CUdeviceptr address) {
  return api([&] {
    Device *current = current_context()->device;
    const Allocation *allocation = allocation_of(address);
    require(allocation);
    Device *owner = allocation->device ? allocation->device : current;
    if (attribute == CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL) {
      *static_cast<int *>(answer) = ordinal_of(owner);
    } else {
      require(attribute == CU_POINTER_ATTRIBUTE_DEVICE_POINTER && owner == current);
      *static_cast<CUdeviceptr *>(answer) = address;
    }
  });
}

CUresult cuMemcpyAsync(CUdeviceptr target, CUdeviceptr source, size_t size, CUstream handle) {
  return api([&] {
    CUstream stream = stream_of(handle);
    for (CUdeviceptr end : {target, source}) require(!allocation_of(end) || allocation_of(end, size));
    auto copy = [=] {
      memcpy(reinterpret_cast<void *>(target), reinterpret_cast<void *>(source), size);
      return CUDA_SUCCESS;
    };
    enqueue(stream, {copy, {target, source}, nullptr});
  });
}

CUresult cuMemsetD32Async(CUdeviceptr target, unsigned value, size_t count, CUstream handle) {
  return api([&] {
    CUstream stream = stream_of(handle);
    require(target % 4 == 0 && allocation_of(target, 4 * count));
    auto fill = [=] {
      std::fill_n(reinterpret_cast<unsigned *>(target), count, value);
      stream->context->device->clock += 1000;  // So slow that timing it cannot go unnoticed.
      return CUDA_SUCCESS;
    };
    enqueue(stream, {fill, {target}, nullptr});
  });
}

CUresult cuTensorMapEncodeTiled(CUtensorMap *map, CUtensorMapDataType element, cuuint32_t rank,
                                void *address, const cuuint64_t *sizes, const cuuint64_t *strides,
                                const cuuint32_t *box, const cuuint32_t *steps,
                                CUtensorMapInterleave interleave, CUtensorMapSwizzle swizzle,
                                CUtensorMapL2promotion promotion, CUtensorMapFloatOOBfill fill) {
  return api([&] {
    require(current_context()->device->capability >= 90, CUDA_ERROR_NOT_SUPPORTED);
    require(map && uintptr_t(map) % 64 == 0 && address && uintptr_t(address) % 16 == 0);
    require(1 <= rank && rank <= 5 && sizes && strides && box && steps);
    // The driver has more of these, but the simulator does not.
    require(element <= CU_TENSOR_MAP_DATA_TYPE_BFLOAT16 && swizzle <= CU_TENSOR_MAP_SWIZZLE_128B &&
                interleave == CU_TENSOR_MAP_INTERLEAVE_NONE,
            CUDA_ERROR_NOT_SUPPORTED);
    for (unsigned axis = 0; axis < rank; ++axis) {
      require(1 <= sizes[axis] && sizes[axis] <= 1ull << 32 && 1 <= box[axis] && box[axis] <= 256);
      require(axis == 0 || (strides[axis - 1] % 16 == 0 && strides[axis - 1] < 1ull << 40));
      require(steps[axis] == 1, CUDA_ERROR_NOT_SUPPORTED);
    }
    const unsigned bytes[] = {1, 2, 4, 4, 8, 8, 2, 4, 8, 2}, row = box[0] * bytes[element];
    require(row % 16 == 0 && (!swizzle || row <= 16u << swizzle));
    require(promotion <= CU_TENSOR_MAP_L2_PROMOTION_L2_256B);
    require(fill == CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE || element >= CU_TENSOR_MAP_DATA_TYPE_FLOAT16);
    const Tiling tiling{element, int(rank), swizzle ? 16 << swizzle : 0, fill, address, sizes, strides, box};
    state.encode(&tiling, map);
  });
}

// Libraries and launches.

CUresult cuLibraryLoadData(CUlibrary *loaded, const void *code, CUjit_option *, void **,
                           unsigned jit_options, CUlibraryOption *, void **, unsigned options) {
  return api([&] {
    require(loaded && code && !jit_options && !options);
    KernelInfo info{};
    int id = state.describe(code, &info);
    require(id > 0, CUDA_ERROR_INVALID_IMAGE);
    CUlibrary library = *loaded = new CUlib_st{id, info, {}, {}};
    library->kernel.library = library;
    state.libraries.insert(library);
    state.functions.insert(&library->kernel);
  });
}

CUresult cuLibraryUnload(CUlibrary library) {
  return api([&] {
    known(state.libraries, library, CUDA_ERROR_INVALID_VALUE);
    refuse_during_capture();
    if (any_queued([&](const Work &work) { return work.library == library; }))
      state.violations += "a library was unloaded while its kernel was queued\n";
    state.libraries.erase(library);
    state.functions.erase(&library->kernel);
  });
}

CUresult cuLibraryGetKernel(CUkernel *kernel, CUlibrary library, const char *name) {
  return api([&] {
    require(!strcmp(known(state.libraries, library)->info.name, name), CUDA_ERROR_NOT_FOUND);
    *kernel = reinterpret_cast<CUkernel>(&library->kernel);
  });
}

CUresult cuKernelGetFunction(CUfunction *function, CUkernel kernel) {
  return api([&] {
    CUcontext context = healthy(current_context());
    require_binary_for(context->device, library_of(kernel));
    state.functions.insert(*function = new CUfunc_st{library_of(kernel), context});
  });
}

CUresult cuKernelSetAttribute(CUfunction_attribute attribute, int value, CUkernel kernel, CUdevice handle) {
  return api([&] {
    Device *device = device_of(handle);
    require(attribute == CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES);
    require(0 <= value && value <= device->shared_bytes);
    library_of(kernel)->shared_limits[device] = value;
  });
}

CUresult cuOccupancyMaxActiveBlocksPerMultiprocessor(int *blocks, CUfunction function, int threads,
                                                     size_t shared_bytes) {
  return api([&] {
    require(state.functions.count(function) && threads > 0);
    *blocks = resident_blocks(current_context()->device, threads, shared_bytes);
  });
}

CUresult cuLaunchKernelEx(const CUlaunchConfig *config, CUfunction function, void **parameters,
                          void **extra) {
  return api([&] {
    require(config && !extra);
    CUstream stream = stream_of(config->hStream);
    CUcontext context = stream->context;
    Device *device = context->device;
    CUlibrary library = known(state.functions, function)->library;
    require(!function->context || function->context == context, CUDA_ERROR_INVALID_HANDLE);
    require_binary_for(device, library);

    const KernelInfo &info = library->info;
    Run run{library->id, 0, 0,
            {config->gridDimX, config->gridDimY, config->gridDimZ},
            {config->blockDimX, config->blockDimY, config->blockDimZ},
            config->sharedMemBytes, config->hStream, context, nullptr, 0, nullptr};
    for (int axis = 0; axis < 3; ++axis)
      require(run.grid[axis] >= 1 && run.grid[axis] <= (axis ? 65535u : 2147483647u));
    require(run.block[0] == unsigned(info.threads) && run.block[1] == 1 && run.block[2] == 1);
    auto raised = library->shared_limits.find(device);
    int shared_limit = raised == library->shared_limits.end() ? kDefaultShared : raised->second;
    require(run.shared_bytes <= unsigned(shared_limit));

    for (unsigned i = 0; i < config->numAttrs; ++i) {
      const CUlaunchAttribute &attribute = config->attrs[i];
      if (attribute.id == CU_LAUNCH_ATTRIBUTE_COOPERATIVE) {
        run.cooperative = attribute.value.cooperative;
      } else {
        require(attribute.id == CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION);
        run.overlaps = attribute.value.programmaticStreamSerializationAllowed;
      }
    }
    size_t resident = kMultiprocessors * resident_blocks(device, info.threads, run.shared_bytes);
    require(!run.cooperative || size_t(run.grid[0]) * run.grid[1] * run.grid[2] <= resident,
            CUDA_ERROR_COOPERATIVE_LAUNCH_TOO_LARGE);

    // The parameters are copied now, so the caller may reuse their memory.
    std::string packed(info.parameter_bytes, 0);
    std::vector<CUdeviceptr> addresses;
    for (int i = 0; i < info.parameter_count; ++i) {
      require(parameters && parameters[i]);
      memcpy(&packed[info.offsets[i]], parameters[i], info.sizes[i]);
      if (info.sizes[i] == 8) addresses.push_back(*static_cast<CUdeviceptr *>(parameters[i]));
    }
    auto execute = [run, packed, device]() mutable {
      std::vector<CUdeviceptr> ranges;
      for (auto &[address, allocation] : state.allocations)
        if (!allocation.device || allocation.device == device)
          ranges.insert(ranges.end(), {address, allocation.size});
      run.parameters = packed.data();
      run.range_count = ranges.size() / 2;
      run.ranges = ranges.data();
      double milliseconds = 0;
      auto status = CUresult(state.run(&run, &milliseconds));
      device->clock += milliseconds;
      return status;
    };
    enqueue(stream, {execute, addresses, library});
  });
}
