// AMD's collector. A callback at each launch notes where the program is, and roctracer later
// delivers the kernel's times under the same number.
#include <algorithm>
#include <stdexcept>

#include "collector.h"
#include "roctracer_abi.h"

namespace naiad::profiler {
namespace {

using namespace roctracer_abi;

class Roctracer final : public Collector {
 public:
  void start(const Symbols& symbols, const Settings& settings) override {
    load(symbols);
    uint64_t time;
    check(timestamp_(&time), "read its clock");
    clock_offset_ = now() - time;
    const Properties properties{0, settings.buffer_bytes, nullptr, nullptr, on_delivery, this};
    check(open_pool_(&properties, &pool_), "open a buffer");
    try {
      enable(settings);
    } catch (const std::runtime_error&) {
      stop();
      throw;
    }
  }

  void flush() override { check(flush_(pool_), "flush"); }

  void stop() override {
    for (const auto& [domain, id] : callbacks_) disable_callback_(domain, id);
    callbacks_.clear();
    disable_activity_(kOperationDomain, kDispatch);
    close_pool_(pool_);
    forget_all();
  }

 private:
  void load(const Symbols& symbols) {
    resolve(symbols, current_device_, "hipGetDevice");
    resolve(symbols, describe_, "roctracer_error_string");
    resolve(symbols, number_of_, "roctracer_op_code");
    resolve(symbols, timestamp_, "roctracer_get_timestamp");
    resolve(symbols, open_pool_, "roctracer_open_pool_expl");
    resolve(symbols, close_pool_, "roctracer_close_pool_expl");
    resolve(symbols, flush_, "roctracer_flush_activity_expl");
    resolve(symbols, enable_callback_, "roctracer_enable_op_callback");
    resolve(symbols, disable_callback_, "roctracer_disable_op_callback");
    resolve(symbols, enable_activity_, "roctracer_enable_op_activity_expl");
    resolve(symbols, disable_activity_, "roctracer_disable_op_activity");
    resolve(symbols, next_record_, "roctracer_next_record");
  }

  void check(Status status, const char* doing) const {
    if (!status) return;
    const char* text = describe_();
    throw std::runtime_error(std::string("roctracer cannot ") + doing + ": " +
                             (text ? text : std::to_string(status)));
  }

  void enable(const Settings& settings) {
    const auto listen = [&](uint32_t domain, uint32_t id, Callback* callback, const void* user) {
      check(enable_callback_(domain, id, callback, const_cast<void*>(user)), "enable a callback");
      callbacks_.emplace_back(domain, id);
    };
    for (const Call& call : kLaunches) {
      uint32_t id;
      if (!number_of_(kCallDomain, call.name, &id, nullptr))
        listen(kCallDomain, id, on_launch, &call);
    }
    if (settings.records_ranges) {
      for (uint32_t id : {kRangePush, kRangePop}) listen(kRangeDomain, id, on_range, nullptr);
    }
    check(enable_activity_(kOperationDomain, kDispatch, pool_), "trace kernels");
  }

  static Roctracer& self() { return static_cast<Roctracer&>(roctracer()); }

  static void on_launch(uint32_t, uint32_t, const void* data, void* call) {
    const auto& [correlation, phase] = *static_cast<const CallData*>(data);
    if (phase != kEnter) return;
    // A record numbers its device among all of the machine's processors, and not as HIP does.
    int device = 0;
    self().current_device_(&device);
    self().note_launch(correlation, device, static_cast<const Call*>(call)->is_graph);
  }

  static void on_range(uint32_t, uint32_t id, const void* data, void*) {
    if (id == kRangePop) {
      recorder().pop({}, true);
    } else {
      const char* name = static_cast<const RangeData*>(data)->message;
      recorder().push(name ? name : "<ROCTx range>", {}, true);
    }
  }

  static void on_delivery(const char* begin, const char* end, void*) {
    for (auto* r = reinterpret_cast<const Record*>(begin);
         r < reinterpret_cast<const Record*>(end);) {
      if (r->domain == kOperationDomain && r->operation == kDispatch) {
        self().finish({r->correlation, 0, r->name, std::nullopt, static_cast<int64_t>(r->queue),
                       static_cast<int64_t>(r->start), static_cast<int64_t>(r->end)});
      }
      if (self().next_record_(r, &r)) break;
    }
  }

  int (*current_device_)(int*);
  const char* (*describe_)();
  Status (*number_of_)(uint32_t, const char*, uint32_t*, uint32_t*);
  Status (*timestamp_)(uint64_t*);
  Status (*open_pool_)(const Properties*, Pool**);
  Status (*close_pool_)(Pool*);
  Status (*flush_)(Pool*);
  Status (*enable_callback_)(uint32_t, uint32_t, Callback*, void*);
  Status (*disable_callback_)(uint32_t, uint32_t);
  Status (*enable_activity_)(uint32_t, uint32_t, Pool*);
  Status (*disable_activity_)(uint32_t, uint32_t);
  Status (*next_record_)(const Record*, const Record**);

  Pool* pool_ = nullptr;
  std::vector<std::pair<uint32_t, uint32_t>> callbacks_;
};

}  // namespace

Collector& roctracer() {
  static Roctracer* instance = new Roctracer;  // Never freed, since it may be called at exit.
  return *instance;
}

}  // namespace naiad::profiler
