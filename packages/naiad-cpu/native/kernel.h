// A loaded kernel, and one launch of it.
#pragma once

#include <pybind11/pybind11.h>

#include <atomic>
#include <chrono>
#include <memory>
#include <mutex>
#include <optional>
#include <vector>

#include "abi.h"

namespace naiad {

// The most programs that a cooperative launch may have, since each needs a thread.
constexpr int64_t kMostCooperativePrograms = 256;

struct Kernel {
  Program program;
  int64_t arena_bytes;
  int64_t work;  // Roughly the elements that a program computes, or -1 if there is no telling.
  bool cooperative;
  bool communicates;  // Whether a program could be waiting for another.
  bool loads_must_be_inside;
  pybind11::object reporter;                    // Has the methods of `naiad.cpu.reports.Reporter`.
  std::unique_ptr<std::atomic<bool>[]> warned;  // For each site.
  NaiadEntry entry;
};

class Job {
 public:
  Job(Kernel& kernel, const NaiadLaunch& launch);

  // Runs every program. Needs the GIL, and throws what Python should raise.
  void run();

  int64_t fault(const Thread&, Fault, int64_t site, int64_t origin, int64_t address);
  int64_t poll(Thread&);
  int64_t print(const Thread&, int64_t site, const int64_t* tiles, int64_t count);

 private:
  struct Report {
    Fault fault;
    int64_t site, origin, address, program[3];
  };

  // Programs that no thread has taken yet.
  struct alignas(64) Queue {
    std::atomic<int64_t> next;
    int64_t end;
  };

  void fill_queues();
  int64_t streamed_bytes() const;
  void take_programs(int number);
  bool drain(Queue&, Thread&, char* arena);
  bool run_programs(Thread&, char* arena, int64_t first, int64_t count);
  void check_signals();
  void stop_with(std::exception_ptr);
  void deliver(const Report&, const char* method) const;

  Kernel& kernel_;
  const NaiadLaunch& launch_;
  int64_t programs_;
  int threads_ = 1;
  std::vector<Queue> queues_;
  std::chrono::steady_clock::time_point signals_checked_{};

  std::mutex mutex_;  // Guards the three below.
  std::exception_ptr exception_;
  std::optional<Report> failure_;
  std::vector<Report> warnings_;

  alignas(64) std::atomic<bool> stopped_{false};
  alignas(64) std::atomic<int> busy_{0};
};

}  // namespace naiad
