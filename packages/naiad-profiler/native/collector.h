// What the collectors of all vendors share.
#pragma once

#include <functional>
#include <optional>

#include "recorder.h"

namespace naiad::profiler {

// Gives the address of one of a library's functions. It throws if there is none.
using Symbols = std::function<uintptr_t(const char*)>;

template <class Function>
void resolve(const Symbols& symbols, Function*& function, const char* name) {
  function = reinterpret_cast<Function*>(symbols(name));
}

struct Settings {
  size_t buffer_bytes;
  bool records_ranges;
  bool traces_in_hardware;
  int sampling_period;  // The logarithm of the cycles between samples, or 0 to time kernels.
};

class Collector {
 public:
  virtual ~Collector() = default;
  // These three throw `std::runtime_error`. The devices must be idle for the last two.
  virtual void start(const Symbols&, const Settings&) = 0;
  virtual void flush() = 0;
  virtual void stop() = 0;

  // What was lost since the last call, by kind, and the first failure in a callback.
  std::map<std::string, int64_t> take_losses();
  // The devices that have had a launch, as far as is known before their records arrive.
  std::atomic<uint64_t> devices{0};

 protected:
  // One kernel's run, as the vendor reports it. Times are on the vendor's clock.
  struct Run {
    uint64_t correlation, graph_node;
    const char* name;
    std::optional<int32_t> device;  // Without one, the device that was current at the launch.
    int64_t stream, start, end;
  };

  // The ticket of the launch that this thread is making, if a profile is active. The site of a
  // foreign kernel has no name yet.
  std::optional<Ticket> take_ticket(int32_t device);
  // Remembers the launch that this thread is making under the vendor's number for it.
  void note_launch(uint64_t correlation, int32_t device, bool is_graph);
  // A launch is being captured as this node of a graph, or the node is a copy of another.
  void note_capture(uint64_t node, uint64_t correlation);
  void note_clone(uint64_t node, uint64_t original);
  void finish(const Run&);
  void forget_all();
  void lose(const std::string& what, int64_t count);

  static std::string demangle(const char* name);

  // What to add to the vendor's clock.
  int64_t clock_offset_ = 0;

 private:
  struct Launch {
    Ticket ticket;
    bool is_graph;
  };

  std::mutex mutex_;
  std::map<uint64_t, Launch> launches_;
  std::unordered_map<uint64_t, Ticket> captures_;
  std::unordered_map<std::string, std::string> names_;
  std::map<std::string, int64_t> losses_;
};

Collector& cupti();
Collector& roctracer();

}  // namespace naiad::profiler
