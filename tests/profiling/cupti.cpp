// A stand-in for CUPTI, built from NVIDIA's headers. It is also loaded as libcuda, to see launches
// on their way to the stand-in for that, which it is linked to.
//
// A kernel takes a microsecond for each program, and has no times until its context is waited for.
#include <cupti_activity.h>
#include <cupti_callbacks.h>
#include <cupti_driver_cbid.h>
#include <cupti_nvtx_cbid.h>
#include <cupti_pcsampling.h>
#include <cupti_runtime_cbid.h>
#include <cupti_version.h>
#include <dlfcn.h>
#include <generated_nvtx_meta.h>

#include <algorithm>
#include <chrono>
#include <deque>
#include <map>
#include <set>
#include <string>
#include <thread>
#include <utility>
#include <vector>

#include "cupti_abi.h"

namespace ours = naiad::profiler::cupti_abi;
using Kernel = CUpti_ActivityKernel10;

#define SAME(own, field, theirs, their_field)                                  \
  static_assert(offsetof(ours::own, field) == offsetof(theirs, their_field) && \
                sizeof(ours::own::field) == sizeof(theirs::their_field))
#define SAME_RECORD(theirs)                               \
  SAME(KernelRecord, start, theirs, start);               \
  SAME(KernelRecord, end, theirs, end);                   \
  SAME(KernelRecord, device, theirs, deviceId);           \
  SAME(KernelRecord, stream, theirs, streamId);           \
  SAME(KernelRecord, correlation, theirs, correlationId); \
  SAME(KernelRecord, name, theirs, name);                 \
  SAME(KernelRecord, graph_node, theirs, graphNodeId)

// The rest of the interface is checked by use.
SAME_RECORD(CUpti_ActivityKernel5);
SAME_RECORD(CUpti_ActivityKernel9);
SAME_RECORD(CUpti_ActivityKernel10);
#if CUPTI_API_VERSION >= 130500  // PyTorch's CUDA build holds the headers at an older release.
SAME_RECORD(CUpti_ActivityKernel13);
#endif
static_assert(sizeof(ours::SampledPc) == sizeof(CUpti_PCSamplingPCData));
static_assert(sizeof(ours::SamplingData) == sizeof(CUpti_PCSamplingData));
static_assert(ours::kStallNameBytes == CUPTI_STALL_REASON_STRING_SIZE);

#define DRIVER(name) {CUPTI_CB_DOMAIN_DRIVER_API, CUPTI_DRIVER_TRACE_CBID_##name}
#define RUNTIME(name) {CUPTI_CB_DOMAIN_RUNTIME_API, CUPTI_RUNTIME_TRACE_CBID_##name}

namespace {

using Id = std::pair<CUpti_CallbackDomain, CUpti_CallbackId>;

const Id kLaunches[] = {
    DRIVER(cuLaunchKernel),
    DRIVER(cuLaunchKernel_ptsz),
    DRIVER(cuLaunchCooperativeKernel),
    DRIVER(cuLaunchCooperativeKernel_ptsz),
    DRIVER(cuLaunchKernelEx),
    DRIVER(cuLaunchKernelEx_ptsz),
    DRIVER(cuGraphLaunch),
    DRIVER(cuGraphLaunch_ptsz),
    RUNTIME(cudaLaunchKernel_v7000),
    RUNTIME(cudaLaunchKernel_ptsz_v7000),
    RUNTIME(cudaLaunchCooperativeKernel_v9000),
    RUNTIME(cudaLaunchCooperativeKernel_ptsz_v9000),
    RUNTIME(cudaLaunchKernelExC_v11060),
    RUNTIME(cudaLaunchKernelExC_ptsz_v11060),
    RUNTIME(cudaGraphLaunch_v10000),
    RUNTIME(cudaGraphLaunch_ptsz_v10000),
};
const char* const kReasons[] = {
    "smsp__pcsamp_sample_count",
    "smsp__pcsamp_warps_issue_stalled_long_scoreboard",
    "smsp__pcsamp_warps_issue_stalled_long_scoreboard_not_issued",
    "smsp__pcsamp_warps_issue_stalled_math_pipe_throttle",
};
constexpr uint32_t kFirstReason = 40;

struct Node {
  const char* name;
  uint64_t programs;
};

struct Sample {
  uint64_t offset;
  uint32_t reason, count;
};

struct State {
  CUpti_CallbackFunc callback = nullptr;
  void* user = nullptr;
  std::set<Id> enabled;
  CUpti_BuffersCallbackRequestFunc request = nullptr;
  CUpti_BuffersCallbackCompleteFunc complete = nullptr;
  bool traces = false, has_hardware_trace = false, may_sample = true;
  std::deque<std::pair<Kernel, uint64_t>> records;
  uint32_t correlation = 0;
  uint64_t clock = 0;
  size_t dropped = 0;
  std::deque<Node> nodes;
  std::vector<Node*> graph;
  std::set<std::string> names;

  std::map<CUcontext, CUpti_PCSamplingData*> sampled;
  bool is_sampling = false;
  std::vector<Sample> each_launch;
  std::deque<Sample> samples;
  // What the tests ask about.
  std::map<std::string, int64_t> facts;
} state;

// CUPTI's clock is the calendar's.
uint64_t now() { return std::chrono::system_clock::now().time_since_epoch().count(); }

template <class Function>
Function* real(Function*, const char* name) {
  static void* library = dlopen(LIBCUDA, RTLD_NOW);
  return reinterpret_cast<Function*>(dlsym(library, name));
}
#define REAL(name) real(name, #name)

void notify(Id id, const void* data) {
  if (state.callback && state.enabled.count(id))
    state.callback(state.user, id.first, id.second, data);
}

template <class Body>
CUresult in_call(Id id, const char* symbol, uint32_t correlation, Body body) {
  CUpti_CallbackData data{};
  data.symbolName = symbol;
  data.correlationId = correlation;
  REAL(cuCtxGetCurrent)(&data.context);
  data.callbackSite = CUPTI_API_ENTER;
  notify(id, &data);
  const CUresult status = body();
  data.callbackSite = CUPTI_API_EXIT;
  notify(id, &data);
  return status;
}

uint32_t current_device() {
  CUdevice handle = 0, other;
  REAL(cuCtxGetDevice)(&handle);
  for (int ordinal = 0; REAL(cuDeviceGet)(&other, ordinal) == CUDA_SUCCESS; ++ordinal)
    if (other == handle) return ordinal;
  return 0;
}

void tell_of_node(CUpti_CallbackId id, Node* node, Node* original) {
  CUpti_GraphData graph{};
  graph.node = reinterpret_cast<CUgraphNode>(node);
  graph.originalNode = reinterpret_cast<CUgraphNode>(original);
  CUpti_ResourceData data{};
  data.resourceDescriptor = &graph;
  notify({CUPTI_CB_DOMAIN_RESOURCE, id}, &data);
}

void run(const Node& node, CUstream stream, Node* in_graph) {
  if (state.is_sampling) state.samples.assign(state.each_launch.begin(), state.each_launch.end());
  if (!state.traces) return;
  Kernel record{};
  record.kind = CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL;
  record.deviceId = current_device();
  record.streamId = stream ? 13 : 7;
  record.correlationId = state.correlation;
  record.name = node.name;
  record.graphNodeId = reinterpret_cast<uint64_t>(in_graph);
  state.records.emplace_back(record, 1000 * node.programs);
}

CUresult submit(const Node& node, CUstream stream) {
  CUstreamCaptureStatus capture = CU_STREAM_CAPTURE_STATUS_NONE;
  if (stream) REAL(cuStreamIsCapturing)(stream, &capture);
  if (capture == CU_STREAM_CAPTURE_STATUS_NONE) {
    run(node, stream, nullptr);
  } else {
    state.graph.push_back(&state.nodes.emplace_back(node));
    tell_of_node(CUPTI_CBID_RESOURCE_GRAPHNODE_CREATED, state.graph.back(), nullptr);
  }
  return CUDA_SUCCESS;
}

// A batch is two, so that a reader must ask again.
void fill(CUpti_PCSamplingData& data) {
  for (data.totalNumPcs = 0; data.totalNumPcs < 2 && !state.samples.empty();
       state.samples.pop_front()) {
    const Sample& sample = state.samples.front();
    CUpti_PCSamplingPCData& pc = data.pPcData[data.totalNumPcs++];
    pc.pcOffset = sample.offset;
    pc.stallReasonCount = 3;
    pc.stallReason[0] = {kFirstReason, sample.count};
    pc.stallReason[1] = {kFirstReason + 2, 1};
    pc.stallReason[2] = {kFirstReason + sample.reason, sample.count};
  }
  data.remainingNumPcs = state.samples.size();
  data.droppedSamples = std::exchange(state.dropped, 0);
}

}  // namespace

#define REQUIRE(condition) \
  if (!(condition)) return CUPTI_ERROR_INVALID_PARAMETER
#define REQUIRE_SAMPLED(name) \
  REQUIRE(p->size == CUpti_PCSampling##name##ParamsSize && !p->pPriv && state.sampled.count(p->ctx))

extern "C" {

// For the tests

void stand_in_reset(int has_hardware_trace, int may_sample) {
  state = {};
  state.has_hardware_trace = has_hardware_trace;
  state.may_sample = may_sample;
}
int64_t stand_in_fact(const char* name) { return state.facts[name]; }
int stand_in_is_idle() { return !state.callback && !state.traces && state.sampled.empty(); }
void stand_in_drop(size_t count) { state.dropped = count; }
void stand_in_sample(uint64_t offset, uint32_t reason, uint32_t count) {
  state.each_launch.push_back({offset, reason, count});
}

// A kernel of another library, through one of the calls. The runtime's go on to the driver's.
void stand_in_launch(int which, const char* name, uint64_t programs, CUstream stream) {
  const Node node{state.names.insert(name).first->c_str(), programs};
  const Id id = kLaunches[which],
           inner = id.first == CUPTI_CB_DOMAIN_RUNTIME_API ? kLaunches[0] : Id{};
  in_call(id, node.name, ++state.correlation, [&] {
    return in_call(inner, node.name, state.correlation, [&] { return submit(node, stream); });
  });
}

void stand_in_range(const char* name, int style) {
  nvtxEventAttributes_t attributes{};
  attributes.messageType = NVTX_MESSAGE_TYPE_ASCII;
  attributes.message.ascii = name;
  const nvtxRangePushA_params plain{name};
  const nvtxDomainRangePushEx_params in_domain{nullptr, {&attributes}};
  const void* parameters[] = {&plain, &in_domain.core, &in_domain};
  const CUpti_CallbackId pushes[] = {CUPTI_CBID_NVTX_nvtxRangePushA,
                                     CUPTI_CBID_NVTX_nvtxRangePushEx,
                                     CUPTI_CBID_NVTX_nvtxDomainRangePushEx};
  const auto pop = style == 2 ? CUPTI_CBID_NVTX_nvtxDomainRangePop : CUPTI_CBID_NVTX_nvtxRangePop;
  const CUpti_NvtxData data{"", parameters[style], nullptr};
  notify({CUPTI_CB_DOMAIN_NVTX, name ? pushes[style] : CUpti_CallbackId(pop)}, &data);
}

// The driver

CUresult cuLaunchKernelEx(const CUlaunchConfig* config, CUfunction function, void** parameters,
                          void** extra) {
  const Node node{"entry", uint64_t{config->gridDimX} * config->gridDimY * config->gridDimZ};
  return in_call(DRIVER(cuLaunchKernelEx), node.name, ++state.correlation, [&] {
    const CUresult status = REAL(cuLaunchKernelEx)(config, function, parameters, extra);
    return status ? status : submit(node, config->hStream);
  });
}

CUresult cuGraphInstantiateWithFlags(CUgraphExec* executable, CUgraph graph,
                                     unsigned long long flags) {
  for (Node*& node : state.graph) {
    Node* original = std::exchange(node, &state.nodes.emplace_back(*node));
    tell_of_node(CUPTI_CBID_RESOURCE_GRAPHNODE_CLONED, node, original);
  }
  return REAL(cuGraphInstantiateWithFlags)(executable, graph, flags);
}

CUresult cuGraphLaunch(CUgraphExec executable, CUstream stream) {
  return in_call(DRIVER(cuGraphLaunch), nullptr, ++state.correlation, [&] {
    for (Node* node : state.graph) run(*node, stream, node);
    return REAL(cuGraphLaunch)(executable, stream);
  });
}

CUresult cuCtxSynchronize() {
  for (auto& [record, length] : state.records) {
    if (record.end || record.deviceId != current_device()) continue;
    record.start = std::max(state.clock, now());
    record.end = state.clock = record.start + length;
  }
  return REAL(cuCtxSynchronize)();
}

// CUPTI

CUptiResult cuptiGetResultString(CUptiResult result, const char** text) {
  *text = result == CUPTI_ERROR_INSUFFICIENT_PRIVILEGES ? "CUPTI_ERROR_INSUFFICIENT_PRIVILEGES"
          : result == CUPTI_ERROR_NOT_SUPPORTED         ? "CUPTI_ERROR_NOT_SUPPORTED"
                                                        : "CUPTI_ERROR_UNKNOWN";
  return CUPTI_SUCCESS;
}

CUptiResult cuptiSubscribe(CUpti_SubscriberHandle* handle, CUpti_CallbackFunc callback,
                           void* user) {
  if (state.callback) return CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED;
  state.callback = callback;
  state.user = user;
  *handle = reinterpret_cast<CUpti_SubscriberHandle>(&state);
  return CUPTI_SUCCESS;
}

CUptiResult cuptiUnsubscribe(CUpti_SubscriberHandle handle) {
  REQUIRE(handle == reinterpret_cast<CUpti_SubscriberHandle>(&state));
  state.callback = nullptr;
  state.enabled.clear();
  return CUPTI_SUCCESS;
}

CUptiResult cuptiEnableCallback(uint32_t enable, CUpti_SubscriberHandle handle,
                                CUpti_CallbackDomain domain, CUpti_CallbackId id) {
  REQUIRE(enable == 1 && handle == reinterpret_cast<CUpti_SubscriberHandle>(&state));
  state.enabled.insert({domain, id});
  state.facts["launch callbacks"] +=
      std::count(std::begin(kLaunches), std::end(kLaunches), Id{domain, id});
  return CUPTI_SUCCESS;
}

CUptiResult cuptiGetTimestamp(uint64_t* time) {
  *time = now();
  return CUPTI_SUCCESS;
}

CUptiResult cuptiGetDeviceId(CUcontext, uint32_t* device) {
  *device = current_device();
  return CUPTI_SUCCESS;
}

CUptiResult cuptiGetGraphNodeId(CUgraphNode node, uint64_t* id) {
  *id = reinterpret_cast<uint64_t>(node);
  return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityEnableHWTrace(uint8_t enable) {
  state.facts["hardware trace"] = enable && !state.traces;
  return state.has_hardware_trace ? CUPTI_SUCCESS : CUPTI_ERROR_NOT_SUPPORTED;
}

CUptiResult cuptiActivityRegisterCallbacks(CUpti_BuffersCallbackRequestFunc request,
                                           CUpti_BuffersCallbackCompleteFunc complete) {
  state.request = request;
  state.complete = complete;
  return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityEnable(CUpti_ActivityKind kind) {
  REQUIRE(kind == CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL && state.request);
  state.traces = true;
  return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityDisable(CUpti_ActivityKind kind) {
  REQUIRE(kind == CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL);
  state.traces = false;
  return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityFlushAll(uint32_t flag) {
  REQUIRE(flag == CUPTI_ACTIVITY_FLAG_FLUSH_FORCED);
  while (!state.records.empty()) {
    uint8_t* buffer;
    size_t size, most, used = 0;
    state.request(&buffer, &size, &most);
    REQUIRE(size >= sizeof(Kernel) && reinterpret_cast<uintptr_t>(buffer) % 8 == 0);
    for (; !state.records.empty() && used + sizeof(Kernel) <= size; used += sizeof(Kernel)) {
      new (buffer + used) Kernel(state.records.front().first);
      state.records.pop_front();
    }
    state.facts["buffer bytes"] = size;
    std::thread(state.complete, nullptr, 0, buffer, size, used).join();
  }
  return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityGetNextRecord(uint8_t* buffer, size_t bytes, CUpti_Activity** record) {
  uint8_t* next = *record ? reinterpret_cast<uint8_t*>(*record) + sizeof(Kernel) : buffer;
  if (next >= buffer + bytes) return CUPTI_ERROR_MAX_LIMIT_REACHED;
  *record = reinterpret_cast<CUpti_Activity*>(next);
  return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityGetNumDroppedRecords(CUcontext, uint32_t, size_t* dropped) {
  *dropped = std::exchange(state.dropped, 0);
  return CUPTI_SUCCESS;
}

CUptiResult cuptiPCSamplingEnable(CUpti_PCSamplingEnableParams* p) {
  if (!state.may_sample) return CUPTI_ERROR_INSUFFICIENT_PRIVILEGES;
  REQUIRE(p->size == CUpti_PCSamplingEnableParamsSize && p->ctx &&
          state.sampled.emplace(p->ctx, nullptr).second);
  return CUPTI_SUCCESS;
}

CUptiResult cuptiPCSamplingDisable(CUpti_PCSamplingDisableParams* p) {
  REQUIRE_SAMPLED(Disable);
  state.sampled.erase(p->ctx);
  return CUPTI_SUCCESS;
}

CUptiResult cuptiPCSamplingGetNumStallReasons(CUpti_PCSamplingGetNumStallReasonsParams* p) {
  REQUIRE_SAMPLED(GetNumStallReasons);
  *p->numStallReasons = std::size(kReasons);
  return CUPTI_SUCCESS;
}

CUptiResult cuptiPCSamplingGetStallReasons(CUpti_PCSamplingGetStallReasonsParams* p) {
  REQUIRE_SAMPLED(GetStallReasons);
  for (size_t i = 0; i < p->numStallReasons; ++i) {
    p->stallReasonIndex[i] = kFirstReason + i;
    snprintf(p->stallReasons[i], CUPTI_STALL_REASON_STRING_SIZE, "%s", kReasons[i]);
  }
  return CUPTI_SUCCESS;
}

CUptiResult cuptiPCSamplingSetConfigurationAttribute(CUpti_PCSamplingConfigurationInfoParams* p) {
  REQUIRE_SAMPLED(ConfigurationInfo);
#define IS(type) (info.attributeType == CUPTI_PC_SAMPLING_CONFIGURATION_ATTR_TYPE_##type)
  for (size_t i = 0; i < p->numAttributes; ++i) {
    const CUpti_PCSamplingConfigurationInfo& info = p->pPCSamplingConfigurationInfo[i];
    const auto& data = info.attributeData;
    if (IS(SAMPLING_PERIOD)) state.facts["period"] = data.samplingPeriodData.samplingPeriod;
    if (IS(STALL_REASON))
      REQUIRE(data.stallReasonData.stallReasonCount == 4 &&
              data.stallReasonData.pStallReasonIndex[3] == kFirstReason + 3);
    if (IS(COLLECTION_MODE))
      state.facts["serialized"] = data.collectionModeData.collectionMode ==
                                  CUPTI_PC_SAMPLING_COLLECTION_MODE_KERNEL_SERIALIZED;
    if (IS(ENABLE_START_STOP_CONTROL))
      state.facts["controlled"] = data.enableStartStopControlData.enableStartStopControl;
    if (IS(SAMPLING_DATA_BUFFER))
      state.sampled[p->ctx] =
          static_cast<CUpti_PCSamplingData*>(data.samplingDataBufferData.samplingDataBuffer);
  }
  return CUPTI_SUCCESS;
}

CUptiResult cuptiPCSamplingStart(CUpti_PCSamplingStartParams* p) {
  REQUIRE_SAMPLED(Start);
  REQUIRE(state.facts["controlled"] && state.facts["serialized"] && !state.is_sampling);
  state.is_sampling = true;
  return CUPTI_SUCCESS;
}

CUptiResult cuptiPCSamplingStop(CUpti_PCSamplingStopParams* p) {
  REQUIRE_SAMPLED(Stop);
  REQUIRE(std::exchange(state.is_sampling, false));
  fill(*state.sampled[p->ctx]);
  return CUPTI_SUCCESS;
}

CUptiResult cuptiPCSamplingGetData(CUpti_PCSamplingGetDataParams* p) {
  REQUIRE_SAMPLED(GetData);
  fill(*static_cast<CUpti_PCSamplingData*>(p->pcSamplingData));
  return CUPTI_SUCCESS;
}

}  // extern "C"
