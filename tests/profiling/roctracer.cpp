// A stand-in for roctracer, built from AMD's headers. The stand-in for HIP tells it of launches.
//
// A kernel takes a microsecond for each program, and is reported once its device is waited for.
#define __HIP_PLATFORM_AMD__
#define ROCTRACER_EXPORTS
#include <roctracer/roctracer_hip.h>
#include <roctracer/roctracer_roctx.h>

#include <chrono>
#include <deque>
#include <map>
#include <set>
#include <string>
#include <thread>
#include <vector>

#include "roctracer_abi.h"

static_assert(sizeof(naiad::profiler::roctracer_abi::Record) == sizeof(roctracer_record_t));

namespace {

using Id = std::pair<uint32_t, uint32_t>;

struct State {
  std::map<Id, std::pair<activity_rtapi_callback_t, void*>> callbacks;
  roctracer_properties_t pool{};
  bool traces = false;
  uint64_t correlation = 0;
  std::vector<roctracer_record_t> running, finished;
  std::set<std::string> names;
} state;

// Its clock has an origin of its own.
uint64_t now() {
  return std::chrono::steady_clock::now().time_since_epoch().count() + (1ull << 50);
}

void notify(Id id, const void* data) {
  if (auto found = state.callbacks.find(id); found != state.callbacks.end())
    found->second.first(id.first, id.second, data, found->second.second);
}

}  // namespace

#define REQUIRE(condition) \
  if (!(condition)) return ROCTRACER_STATUS_ERROR_INVALID_ARGUMENT

extern "C" {

// For the tests

int stand_in_is_idle() {
  return state.callbacks.empty() && !state.traces && !state.pool.buffer_size;
}
size_t stand_in_buffer_bytes() { return state.pool.buffer_size; }

// A graph has several kernels.
void stand_in_launch(const char* call, const char* name, uint64_t programs, int kernels) {
  hip_api_data_t data{};
  data.correlation_id = ++state.correlation;
  for (auto phase : {ACTIVITY_API_PHASE_ENTER, ACTIVITY_API_PHASE_EXIT}) {
    data.phase = phase;
    notify({ACTIVITY_DOMAIN_HIP_API, hipApiIdByName(call)}, &data);
  }
  roctracer_record_t record{};
  record.domain = ACTIVITY_DOMAIN_HIP_OPS;
  record.op = HIP_OP_ID_DISPATCH;
  record.correlation_id = data.correlation_id;
  record.begin_ns = now();
  record.end_ns = record.begin_ns + 1000 * programs;
  record.device_id = 2;  // The number of its node, among which the CPUs come first.
  record.queue_id = 5;
  record.kernel_name = state.names.insert(name).first->c_str();
  if (state.traces) state.running.insert(state.running.end(), kernels, record);
}

void stand_in_finish() {
  state.finished.insert(state.finished.end(), state.running.begin(), state.running.end());
  state.running.clear();
}

void stand_in_range(const char* name) {
  roctx_api_data_t data{};
  data.args.roctxRangePushA.message = name;
  notify({ACTIVITY_DOMAIN_ROCTX, name ? ROCTX_API_ID_roctxRangePushA : ROCTX_API_ID_roctxRangePop},
         &data);
}

// roctracer

const char* roctracer_error_string() { return "invalid argument"; }

roctracer_status_t roctracer_op_code(uint32_t domain, const char* name, uint32_t* op, uint32_t*) {
  REQUIRE(domain == ACTIVITY_DOMAIN_HIP_API && (*op = hipApiIdByName(name)) != HIP_API_ID_NONE);
  return ROCTRACER_STATUS_SUCCESS;
}

roctracer_status_t roctracer_get_timestamp(roctracer_timestamp_t* time) {
  *time = now();
  return ROCTRACER_STATUS_SUCCESS;
}

roctracer_status_t roctracer_open_pool_expl(const roctracer_properties_t* properties,
                                            roctracer_pool_t** pool) {
  REQUIRE(!state.pool.buffer_size && !properties->alloc_fun && properties->buffer_callback_fun);
  state.pool = *properties;
  *pool = &state.pool;
  return ROCTRACER_STATUS_SUCCESS;
}

roctracer_status_t roctracer_close_pool_expl(roctracer_pool_t* pool) {
  REQUIRE(pool == &state.pool && !state.traces);
  state.pool = {};
  return ROCTRACER_STATUS_SUCCESS;
}

roctracer_status_t roctracer_flush_activity_expl(roctracer_pool_t* pool) {
  REQUIRE(pool == &state.pool);
  const char* begin = reinterpret_cast<const char*>(state.finished.data());
  const char* end = begin + state.finished.size() * sizeof(roctracer_record_t);
  std::thread(state.pool.buffer_callback_fun, begin, end, state.pool.buffer_callback_arg).join();
  state.finished.clear();
  return ROCTRACER_STATUS_SUCCESS;
}

roctracer_status_t roctracer_enable_op_callback(activity_domain_t domain, uint32_t op,
                                                activity_rtapi_callback_t callback, void* user) {
  state.callbacks[{domain, op}] = {callback, user};
  return ROCTRACER_STATUS_SUCCESS;
}

roctracer_status_t roctracer_disable_op_callback(activity_domain_t domain, uint32_t op) {
  REQUIRE(state.callbacks.erase({domain, op}));
  return ROCTRACER_STATUS_SUCCESS;
}

roctracer_status_t roctracer_enable_op_activity_expl(activity_domain_t domain, uint32_t op,
                                                     roctracer_pool_t* pool) {
  REQUIRE(domain == ACTIVITY_DOMAIN_HIP_OPS && op == HIP_OP_ID_DISPATCH && pool == &state.pool);
  state.traces = true;
  return ROCTRACER_STATUS_SUCCESS;
}

roctracer_status_t roctracer_disable_op_activity(activity_domain_t domain, uint32_t op) {
  REQUIRE(domain == ACTIVITY_DOMAIN_HIP_OPS && op == HIP_OP_ID_DISPATCH);
  state.traces = false;
  return ROCTRACER_STATUS_SUCCESS;
}

roctracer_status_t roctracer_next_record(const activity_record_t* record,
                                         const activity_record_t** next) {
  *next = record + 1;
  return ROCTRACER_STATUS_SUCCESS;
}

}  // extern "C"
