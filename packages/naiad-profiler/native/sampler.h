// Samples where in a kernel the host's threads are.
#pragma once

#include <naiad/launch.h>

#include <atomic>
#include <memory>

#include "recorder.h"

namespace naiad::profiler {

// In nanoseconds. Zero stops the sampling.
void set_sampling_interval(int64_t interval);
bool is_sampling();

// The samples of one launch, from all its threads.
class Samples : public NaiadWatcher {
 public:
  Samples(uintptr_t code, uint32_t code_bytes);
  Samples(const Samples&) = delete;
  ~Samples();

  // Safe in a signal handler. `stack` to `top` are the words of the frames inside the launch.
  void take(uintptr_t pc, uintptr_t link, const uintptr_t* stack, const uintptr_t* top) const;
  // Once every thread has left.
  void deliver(const std::shared_ptr<Site>&);

 private:
  // A count for each byte of the code and one for elsewhere, and a list of those that are not zero.
  struct Table {
    uint32_t size = 0;
    std::unique_ptr<std::atomic<uint32_t>[]> counts;
    std::unique_ptr<uint32_t[]> used;
  };
  // The launching thread keeps it between launches, with every count at zero.
  static thread_local Table kept_;

  uintptr_t code_;
  uint32_t code_bytes_;
  Table table_;
  mutable std::atomic<uint32_t> used_{0};
};

}  // namespace naiad::profiler
