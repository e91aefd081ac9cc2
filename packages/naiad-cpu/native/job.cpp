#include <algorithm>
#include <cstdlib>
#include <stdexcept>
#include <thread>

#include "access.h"
#include "kernel.h"
#include "sorting.h"
#include "threads.h"

namespace naiad {
namespace {

// Below this much work, waking other threads or releasing the GIL costs more than it gains.
constexpr int64_t kSmallWork = 1 << 16;
// The work between two polls: well under a millisecond of vector code.
constexpr int64_t kPatience = 1 << 20;
// Results beyond these sizes would be evicted before anything reads them.
constexpr int64_t kCachedBytesPerThread = 8 << 20, kCachedBytes = 128 << 20;
constexpr auto kSignalInterval = std::chrono::milliseconds(50);

// The memory for a program's tiles. A thread keeps it between launches. It is lent out whole,
// because a signal handler can start a launch in the middle of another.
class Arena {
 public:
  explicit Arena(int64_t bytes) : block_(std::move(kept_)) {
    if (block_.data && block_.bytes >= bytes) return;
    block_.bytes = (bytes / kPage + 1) * kPage;
    block_.data.reset(static_cast<char*>(std::aligned_alloc(kPage, block_.bytes)));
    if (!block_.data) throw std::bad_alloc();
  }
  ~Arena() { kept_ = std::move(block_); }
  char* data() const { return block_.data.get(); }

 private:
  static constexpr int64_t kPage = 4096;
  struct Free {
    void operator()(char* data) const { std::free(data); }
  };
  struct Block {
    std::unique_ptr<char, Free> data;
    int64_t bytes;
  };
  static thread_local Block kept_;
  Block block_;
};
thread_local Arena::Block Arena::kept_;

constexpr Services kServices{
    load_box,
    store_box,
    gather,
    scatter,
    [](Thread* thread, Fault fault, int64_t site, int64_t origin, int64_t address) {
      return thread->job->fault(*thread, fault, site, origin, address);
    },
    [](Thread* thread) { return thread->job->poll(*thread); },
    [](Thread* thread, int64_t site, const int64_t* tiles, int64_t count) {
      return thread->job->print(*thread, site, tiles, count);
    },
    sort_keys,
};

// Makes the stores that bypassed the caches visible to other threads.
struct StoreFence {
#ifdef __x86_64__
  ~StoreFence() { __builtin_ia32_sfence(); }
#endif
};

class Unlocked {
 public:
  explicit Unlocked(Host& host) : host_(host) { host_.unlock(); }
  ~Unlocked() { host_.relock(); }

 private:
  Host& host_;
};

class Watched {
 public:
  explicit Watched(const NaiadWatcher* watcher) : watcher_(watcher) {
    if (watcher_) watcher_->enter(watcher_, this);
  }
  ~Watched() {
    if (watcher_) watcher_->leave(watcher_);
  }

 private:
  const NaiadWatcher* watcher_;
};

}  // namespace

Job::Job(Kernel& kernel, const NaiadLaunch& launch, Host& host)
    : kernel_(kernel), launch_(launch), host_(host) {
  const int64_t plane = int64_t{launch.grid[0]} * launch.grid[1];
  if (__builtin_mul_overflow(plane, int64_t{launch.grid[2]}, &programs_) || programs_ >> 62) {
    throw std::invalid_argument("a grid on the CPU must have fewer than 2**62 programs");
  }
}

void Job::run() {
  const Task task = [](void* job, int number) { static_cast<Job*>(job)->take_programs(number); };
  if (kernel_.cooperative) {
    threads_ = static_cast<int>(std::min(programs_, kMostCooperativePrograms));
    bool ran = false;
    if (threads_ == programs_) {
      const Unlocked unlocked(host_);
      fill_queues();
      ran = run_on_exactly(threads_, task, this);
    }
    if (!ran) host_.refuse_cooperation(programs_, kMostCooperativePrograms);
  } else if (kernel_.work >= 0 && programs_ < kSmallWork && kernel_.work * programs_ < kSmallWork) {
    take_programs(0);
  } else {
    const Unlocked unlocked(host_);
    // A team of another size than last time would make OpenMP end and start threads.
    if (programs_ > 1) threads_ = default_thread_count();
    fill_queues();
    run_on_threads(threads_, task, this);
  }
  if (exception_) std::rethrow_exception(exception_);
  for (const Report& warning : warnings_) host_.warn(warning);
  if (failure_) host_.fail(*failure_);
}

// Programs that communicate share one queue. They start in increasing order, so the earliest
// unfinished one is always running, and one that waits for earlier ones finishes. Otherwise each
// thread begins on the same part of the grid as last time, whose data its caches may still hold.
void Job::fill_queues() {
  const int64_t count = kernel_.communicates ? 1 : threads_;
  queues_ = std::vector<Queue>(count);
  const auto start = [&](int64_t i) {
    return programs_ / count * i + std::min(programs_ % count, i);
  };
  for (int64_t i = 0; i < count; ++i) {
    queues_[i].next = start(i);
    queues_[i].end = start(i + 1);
  }
}

// Shares shrink towards the end of a queue, to even out the threads.
bool Job::drain(Queue& queue, Thread& thread, char* arena) {
  const int64_t rivals = kernel_.communicates ? threads_ : 1;
  for (int64_t first = queue.next; first < queue.end && !stopped_;) {
    const int64_t share = std::max<int64_t>((queue.end - first) / (4 * rivals), 1);
    if (!queue.next.compare_exchange_weak(first, first + share)) continue;
    if (!run_programs(thread, arena, first, share)) return false;
    first = queue.next;
  }
  return true;
}

// Stores that bypass the caches are not ordered by atomics, so programs that communicate make none.
int64_t Job::streamed_bytes() const {
  if (kernel_.communicates) return INT64_MAX;
  return std::min(kCachedBytesPerThread * threads_, kCachedBytes) / programs_;
}

void Job::take_programs(int number) {
  const bool launched_here = number == 0;
  Thread thread{kServices,
                {},
                {launch_.grid[0], launch_.grid[1], launch_.grid[2]},
                kPatience,
                streamed_bytes(),
                launch_.arguments,
                this,
                launched_here};
  try {
    const Arena arena(kernel_.arena_bytes);
    const Watched watched(launch_.watcher);
    if (threads_ == 1) {
      run_programs(thread, arena.data(), 0, programs_);
      return;
    }
    ++busy_;
    for (size_t i = 0; i < queues_.size(); ++i) {
      if (!drain(queues_[(number + i) % queues_.size()], thread, arena.data())) break;
    }
    --busy_;
  } catch (const std::bad_alloc&) {
    stop_with(std::current_exception());
  }
  // Only this thread can see Ctrl-C, so it may not block while others run.
  for (int64_t spins = 0; launched_here && busy_ > 0; ++spins) {
    if (spins < 1 << 12) {
      relax();
    } else {
      check_signals();
      std::this_thread::yield();
    }
  }
}

bool Job::run_programs(Thread& thread, char* arena, int64_t first, int64_t count) {
  auto& [x, y, z] = thread.program;
  x = first, y = z = 0;
  if (first >= thread.grid[0]) {
    x = first % thread.grid[0];
    y = first / thread.grid[0] % thread.grid[1];
    z = first / thread.grid[0] / thread.grid[1];
  }
  [[maybe_unused]] const StoreFence fence;
  const int64_t work = std::max<int64_t>(kernel_.work, 256);
  for (; count > 0; --count) {
    if (kernel_.program(launch_.arguments, &thread, arena)) return false;
    if ((thread.patience -= work) < 0 && poll(thread)) return false;
    if (++x == thread.grid[0]) {
      x = 0;
      if (++y == thread.grid[1]) y = 0, ++z;
    }
  }
  return true;
}

int64_t Job::fault(const Thread& thread, Fault fault, int64_t site, int64_t origin,
                   int64_t address) {
  const auto& [x, y, z] = thread.program;
  const NaiadArgument bounds = origin < 0 ? NaiadArgument{} : launch_.arguments[origin];
  const auto offset = static_cast<int64_t>(address - bounds.begin);
  const Report report{fault, site, origin, offset, bounds.end - bounds.begin, {x, y, z}};
  const bool harmless = fault == Fault::kLoad && !kernel_.loads_must_be_inside;
  if (harmless && (kernel_.warned[site] || kernel_.warned[site].exchange(true))) return 0;
  std::lock_guard lock(mutex_);
  if (harmless) {
    warnings_.push_back(report);
    return 0;
  }
  if (!failure_) failure_ = report;
  stopped_ = true;
  return 1;
}

// Generated code cannot be unwound, so what the host throws is kept for later.
template <typename Call>
void Job::attempt(Call call) {
  try {
    call();
  } catch (const std::exception&) {
    stop_with(std::current_exception());
  }
}

int64_t Job::poll(Thread& thread) {
  thread.patience = kPatience;
  if (thread.launched_here) check_signals();
  return stopped_;
}

void Job::check_signals() {
  const auto now = std::chrono::steady_clock::now();
  if (signals_checked_ == decltype(now){}) signals_checked_ = now;
  if (stopped_ || now - signals_checked_ < kSignalInterval) return;
  signals_checked_ = now;
  attempt([&] { host_.check_interrupt(); });
}

int64_t Job::print(const Thread& thread, int64_t site, const int64_t* tiles, int64_t count) {
  attempt([&] { host_.print(site, thread.program, tiles, count); });
  return stopped_;
}

void Job::stop_with(std::exception_ptr exception) {
  std::lock_guard lock(mutex_);
  if (!exception_) exception_ = std::move(exception);
  stopped_ = true;
}

}  // namespace naiad
