// NVIDIA's collector. A callback at each launch notes where the program is, and CUPTI later
// delivers the kernel's times under the same number. Sampling runs one kernel at a time instead.
#include <algorithm>
#include <cstdlib>
#include <stdexcept>
#include <utility>

#include "collector.h"
#include "cupti_abi.h"

namespace naiad::profiler {
namespace {

using namespace cupti_abi;

constexpr size_t kPcsInABatch = 1024;

struct Library {
  Result (*describe)(Result, const char**);
  Result (*subscribe)(Handle*, Callback*, void*);
  Result (*unsubscribe)(Handle);
  Result (*enable_callback)(uint32_t, Handle, int, uint32_t);
  Result (*register_buffers)(BufferRequest*, BufferDelivery*);
  Result (*enable_activity)(int);
  Result (*disable_activity)(int);
  Result (*next_record)(uint8_t*, size_t, KernelRecord**);
  Result (*dropped_records)(Handle, uint32_t, size_t*);
  Result (*flush)(uint32_t);
  Result (*timestamp)(uint64_t*);
  Result (*node_id)(Handle, uint64_t*);
  Result (*device_id)(Handle, uint32_t*);

  using Sampling = Result(SamplingCall*);
  Sampling *enable_sampling, *disable_sampling, *configure, *count_stalls, *name_stalls;
  Sampling *start_sampling, *stop_sampling, *get_samples;

  void load(const Symbols& symbols) {
    resolve(symbols, describe, "cuptiGetResultString");
    resolve(symbols, subscribe, "cuptiSubscribe");
    resolve(symbols, unsubscribe, "cuptiUnsubscribe");
    resolve(symbols, enable_callback, "cuptiEnableCallback");
    resolve(symbols, register_buffers, "cuptiActivityRegisterCallbacks");
    resolve(symbols, enable_activity, "cuptiActivityEnable");
    resolve(symbols, disable_activity, "cuptiActivityDisable");
    resolve(symbols, next_record, "cuptiActivityGetNextRecord");
    resolve(symbols, dropped_records, "cuptiActivityGetNumDroppedRecords");
    resolve(symbols, flush, "cuptiActivityFlushAll");
    resolve(symbols, timestamp, "cuptiGetTimestamp");
    resolve(symbols, node_id, "cuptiGetGraphNodeId");
    resolve(symbols, device_id, "cuptiGetDeviceId");
    resolve(symbols, enable_sampling, "cuptiPCSamplingEnable");
    resolve(symbols, disable_sampling, "cuptiPCSamplingDisable");
    resolve(symbols, configure, "cuptiPCSamplingSetConfigurationAttribute");
    resolve(symbols, count_stalls, "cuptiPCSamplingGetNumStallReasons");
    resolve(symbols, name_stalls, "cuptiPCSamplingGetStallReasons");
    resolve(symbols, start_sampling, "cuptiPCSamplingStart");
    resolve(symbols, stop_sampling, "cuptiPCSamplingStop");
    resolve(symbols, get_samples, "cuptiPCSamplingGetData");
  }

  void check(Result result, const char* doing) const {
    if (!result) return;
    const char* text = nullptr;
    describe(result, &text);
    throw std::runtime_error(std::string("CUPTI cannot ") + doing + ": " +
                             (text ? text : std::to_string(result)));
  }
};

template <class T>
uint64_t word_of(T* pointer) {
  return reinterpret_cast<uint64_t>(pointer);
}

// The sampling of one context.
class Sampler {
 public:
  Sampler(const Library& library, Handle context, int period)
      : library_(library), context_(context) {
    call(library.enable_sampling, {}, "sample this GPU");
    try {
      set_up(period);
    } catch (const std::runtime_error&) {
      close();
      throw;
    }
  }
  Sampler(const Sampler&) = delete;
  ~Sampler() { close(); }

  void start() { call(library_.start_sampling, {}, "start sampling"); }

  // Gives the number of samples that the hardware dropped.
  int64_t stop(const std::shared_ptr<Site>& site) {
    call(library_.stop_sampling, {}, "stop sampling");
    // Stopping fills the configured buffer, and the rest must be asked for.
    int64_t dropped = deliver(site);
    do {
      call(library_.get_samples, {word_of(&data_)}, "read samples");
      dropped += deliver(site);
    } while (data_.remaining > 0);
    return dropped;
  }

 private:
  void call(Library::Sampling* function, std::initializer_list<uint64_t> words, const char* doing) {
    SamplingCall parameters{
        offsetof(SamplingCall, words) + 8 * words.size(), nullptr, context_, {}};
    std::copy(words.begin(), words.end(), parameters.words);
    library_.check(function(&parameters), doing);
  }

  void close() {
    SamplingCall parameters{offsetof(SamplingCall, words), nullptr, context_, {}};
    library_.disable_sampling(&parameters);
  }

  void set_up(int period) {
    size_t count = 0;
    call(library_.count_stalls, {word_of(&count)}, "list the reasons for stalls");
    std::vector<char> text(count * kStallNameBytes);
    std::vector<char*> names;
    for (size_t i = 0; i < count; ++i) names.push_back(&text[i * kStallNameBytes]);
    indices_.resize(count);
    const uint64_t indices = word_of(indices_.data());
    call(library_.name_stalls, {count, indices, word_of(names.data())}, "name the stalls");
    for (size_t i = 0; i < count; ++i) reasons_[indices_[i]] = names[i];

    stalls_.resize(kPcsInABatch * count);
    for (size_t i = 0; i < kPcsInABatch; ++i)
      pcs_.push_back({sizeof(SampledPc), 0, 0, 0, 0, nullptr, 0, stalls_.data() + i * count, 0});
    data_.size = sizeof data_;
    data_.capacity = kPcsInABatch;
    data_.pcs = pcs_.data();
    Attribute attributes[] = {{kSamplingPeriod, 0, {static_cast<uint64_t>(period)}},
                              {kStallReasons, 0, {count, indices}},
                              {kCollectionMode, 0, {kKernelSerialized}},
                              {kStartStopControl, 0, {1}},
                              {kDataBuffer, 0, {word_of(&data_)}}};
    call(library_.configure, {std::size(attributes), word_of(attributes)}, "configure sampling");
    for (const Attribute& attribute : attributes)
      library_.check(attribute.status, "configure sampling");
  }

  int64_t deliver(const std::shared_ptr<Site>& site) {
    for (size_t i = 0; i < data_.count; ++i) {
      const SampledPc& pc = pcs_[i];
      for (const Stall* stall = pc.stalls; stall < pc.stalls + pc.stall_count; ++stall)
        recorder().add_samples(site, pc.offset, reasons_[stall->reason], stall->samples);
    }
    data_.count = 0;
    return std::exchange(data_.dropped_samples, 0);
  }

  const Library& library_;
  Handle context_;
  std::vector<uint32_t> indices_;
  std::map<uint32_t, std::string> reasons_;
  std::vector<Stall> stalls_;
  std::vector<SampledPc> pcs_;
  SamplingData data_{};
};

class Cupti final : public Collector {
 public:
  void start(const Symbols& symbols, const Settings& settings) override {
    library_.load(symbols);
    settings_ = settings;
    library_.check(library_.subscribe(&subscriber_, on_callback, this), "subscribe");
    try {
      enable(symbols);
    } catch (...) {
      library_.unsubscribe(subscriber_);
      throw;
    }
  }

  void flush() override {
    if (!settings_.sampling_period) library_.check(library_.flush(kForcedFlush), "flush");
  }

  void stop() override {
    library_.unsubscribe(subscriber_);
    if (!settings_.sampling_period) library_.disable_activity(kConcurrentKernel);
    forget_all();
    std::lock_guard lock(sampling_);
    samplers_.clear();
  }

 private:
  // The outermost call for a launch that a thread is in.
  struct Launching {
    int depth;
    uint64_t correlation;
    std::optional<Ticket> sampled;
  };
  static thread_local Launching launching_;

  void enable(const Symbols& symbols) {
    const auto listen = [&](int domain, uint32_t id) {
      library_.check(library_.enable_callback(1, subscriber_, domain, id), "enable a callback");
    };
    for (const Call& call : kLaunches) listen(call.domain, call.id);
    for (uint32_t id : {kContextDestroying, kGraphNodeCreated, kGraphNodeCloned})
      listen(kResourceDomain, id);
    if (settings_.records_ranges) {
      for (uint32_t id :
           {kRangePushA, kRangePushEx, kRangePop, kDomainRangePushEx, kDomainRangePop})
        listen(kNvtxDomain, id);
    }
    if (settings_.sampling_period) return;
    if (settings_.traces_in_hardware) {
      Result (*trace_in_hardware)(uint8_t);
      resolve(symbols, trace_in_hardware, "cuptiActivityEnableHWTrace");
      library_.check(trace_in_hardware(1), "trace in hardware (TRITON_ENABLE_HW_TRACE)");
    }
    uint64_t time;
    library_.check(library_.timestamp(&time), "read its clock");
    clock_offset_ = now() - time;
    library_.check(library_.register_buffers(on_request, on_delivery), "take buffers");
    library_.check(library_.enable_activity(kConcurrentKernel), "trace kernels");
  }

  static Cupti& self() { return static_cast<Cupti&>(cupti()); }

  static void on_request(uint8_t** buffer, size_t* size, size_t* most_records) {
    *buffer = static_cast<uint8_t*>(std::malloc(*size = self().settings_.buffer_bytes));
    *most_records = 0;
  }

  static void on_delivery(Handle context, uint32_t stream, uint8_t* buffer, size_t, size_t bytes) {
    const Library& library = self().library_;
    for (KernelRecord* r = nullptr; bytes && !library.next_record(buffer, bytes, &r);) {
      if (r->kind != kConcurrentKernel) continue;
      self().finish({r->correlation, r->graph_node, r->name, static_cast<int32_t>(r->device),
                     r->stream, static_cast<int64_t>(r->start), static_cast<int64_t>(r->end)});
    }
    std::free(buffer);
    size_t dropped = 0;
    if (!library.dropped_records(context, stream, &dropped)) self().lose("launches", dropped);
  }

  static void on_callback(void*, int domain, uint32_t id, const void* data) {
    try {
      if (domain == kNvtxDomain) {
        on_range(id, *static_cast<const NvtxData*>(data));
      } else if (domain == kResourceDomain) {
        self().on_resource(id, *static_cast<const ResourceData*>(data));
      } else {
        self().on_launch(domain, id, *static_cast<const CallbackData*>(data));
      }
    } catch (const std::exception& error) {
      self().lose(std::string("launches, because ") + error.what(), 1);
    }
  }

  static void on_range(uint32_t id, const NvtxData& data) {
    if (id == kRangePop || id == kDomainRangePop) {
      recorder().pop({}, true);
      return;
    }
    const void* argument = data.parameters[id == kDomainRangePushEx];
    const char* name = static_cast<const char*>(argument);
    if (id != kRangePushA) {
      const auto* attributes = static_cast<const NvtxAttributes*>(argument);
      name =
          attributes && attributes->message_type == kAsciiMessage ? attributes->message : nullptr;
    }
    recorder().push(name ? name : "<NVTX range>", {}, true);
  }

  void on_resource(uint32_t id, const ResourceData& data) {
    if (id == kContextDestroying) {
      std::lock_guard lock(sampling_);
      samplers_.erase(data.context);
      return;
    }
    const auto& graph = *static_cast<const GraphData*>(data.descriptor);
    uint64_t node, original;
    if (library_.node_id(graph.node, &node)) return;
    if (id == kGraphNodeCloned) {
      if (!library_.node_id(graph.original_node, &original)) note_clone(node, original);
    } else if (launching_.depth > 0) {
      note_capture(node, launching_.correlation);
    }
  }

  void on_launch(int domain, uint32_t id, const CallbackData& data) {
    Launching& launching = launching_;
    const bool enters = data.site == kEnter;
    // The profile may have started in the middle of the call.
    if (!enters && launching.depth == 0) return;
    launching.depth += enters ? 1 : -1;
    if (!enters) {
      if (launching.depth == 0 && launching.sampled) stop_sampling(data.context);
      return;
    }
    uint32_t device = 0;
    if (data.context) library_.device_id(data.context, &device);
    if (settings_.sampling_period) {
      if (!launching.sampled && data.context) start_sampling(data, device);
      return;
    }
    if (launching.depth > 1 && launching.correlation == data.correlation) return;
    const auto is_it = [&](const Call& call) { return call.domain == domain && call.id == id; };
    const bool is_graph = std::find_if(std::begin(kLaunches), std::end(kLaunches), is_it)->is_graph;
    note_launch(launching.correlation = data.correlation, device, is_graph);
  }

  // A context has one range of samples open at a time, so the mutex is held until the launch ends.
  void start_sampling(const CallbackData& data, int32_t device) {
    std::optional<Ticket> ticket = take_ticket(device);
    if (!ticket) return;
    if (ticket->site->kernel == kForeign) {
      const Label label{demangle(data.symbol_name), {}};
      ticket->site = recorder().site_in(ticket->site->context, label, kForeign, device);
    }
    recorder().add_launch(*ticket, kUntimed, 0, 0);
    std::unique_lock lock(sampling_);
    const int period = settings_.sampling_period;
    samplers_.try_emplace(data.context, library_, data.context, period).first->second.start();
    launching_.sampled = std::move(ticket);
    lock.release();
  }

  void stop_sampling(Handle context) {
    std::lock_guard lock(sampling_, std::adopt_lock);
    const Ticket ticket = *std::exchange(launching_.sampled, std::nullopt);
    lose("samples", samplers_.at(context).stop(ticket.site));
  }

  Library library_{};
  Settings settings_{};
  Handle subscriber_ = nullptr;
  std::mutex sampling_;
  std::map<Handle, Sampler> samplers_;
};

thread_local Cupti::Launching Cupti::launching_;

}  // namespace

Collector& cupti() {
  static Cupti* instance = new Cupti;  // Never freed, since CUPTI may call back at exit.
  return *instance;
}

}  // namespace naiad::profiler
