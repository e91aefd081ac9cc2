// A loaded kernel, and one launch of it.
#pragma once

#include <atomic>
#include <chrono>
#include <exception>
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
  std::unique_ptr<std::atomic<bool>[]> warned;  // For each site.
};

// A failed assertion, or an access at `offset` bytes from the start of argument `origin`'s storage.
struct Report {
  Fault fault;
  int64_t site, origin, offset;
  uint64_t storage_bytes;
  int64_t program[3];
};

// Whoever asked for a launch: Python, or a C program. What a method throws stops the launch, and
// comes out of `Job::run`. Only `print` is called on other threads than the one that launches.
class Host {
 public:
  // Surround a launch that takes long enough for other threads to want the host's lock.
  virtual void unlock() {}
  virtual void relock() {}

  virtual void check_interrupt() = 0;
  virtual void print(int64_t site, const int64_t* program, const int64_t* tiles, int64_t count) = 0;
  virtual void warn(const Report&) = 0;
  // These two must throw.
  virtual void fail(const Report&) = 0;
  virtual void refuse_cooperation(int64_t programs, int64_t limit) = 0;

 protected:
  ~Host() = default;
};

class Job {
 public:
  Job(Kernel& kernel, const NaiadLaunch& launch, Host& host);

  // Runs every program. Throws what the host threw, or `std::bad_alloc`.
  void run();

  int64_t fault(const Thread&, Fault, int64_t site, int64_t origin, int64_t address);
  int64_t poll(Thread&);
  int64_t print(const Thread&, int64_t site, const int64_t* tiles, int64_t count);

 private:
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
  template <typename Call>
  void attempt(Call);
  void stop_with(std::exception_ptr);

  Kernel& kernel_;
  const NaiadLaunch& launch_;
  Host& host_;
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
