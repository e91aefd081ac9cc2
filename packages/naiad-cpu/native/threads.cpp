#include "threads.h"

#include <pthread.h>
#include <sched.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <condition_variable>
#include <cstdlib>
#include <future>
#include <mutex>
#include <system_error>
#include <thread>
#include <vector>

#include "openmp.h"

namespace naiad {
namespace {

// Workers spin this long before they sleep, so that a run of launches pays no wake-up.
constexpr auto kSpinTime = std::chrono::microseconds(200);

class Pool {
 public:
  void run(int count, Task task, void* context) {
    std::unique_lock turn(turn_, std::try_to_lock);
    // Another launch has the pool, and with it the cores.
    if (!turn) return task(context, 0);
    grow(count - 1);
    task_ = task;
    context_ = context;
    {
      std::lock_guard lock(sleep_);
      seats_ = count - 1;
    }
    wake_.notify_all();
    task(context, 0);
    // The work is done, so a worker that has not arrived yet need not be waited for.
    const int taken = count - 1 - seats_.exchange(0);
    while (finished_ != taken) std::this_thread::yield();
    finished_ = 0;
  }

 private:
  void grow(int count) {
    try {
      for (; workers_ < count; ++workers_) std::thread(&Pool::work, this, workers_ + 1).detach();
    } catch (const std::system_error&) {
      // The launch runs on the threads that there are.
    }
  }

  void wait_for_seat() {
    const auto deadline = std::chrono::steady_clock::now() + kSpinTime;
    while (seats_ == 0 && std::chrono::steady_clock::now() < deadline) relax();
    if (seats_ > 0) return;
    std::unique_lock lock(sleep_);
    wake_.wait(lock, [this] { return seats_ > 0; });
  }

  void work(int number) {
    for (;;) {
      wait_for_seat();
      int seats = seats_;
      if (seats > 0 && seats_.compare_exchange_strong(seats, seats - 1)) {
        task_(context_, number);
        ++finished_;
      }
    }
  }

  std::mutex turn_, sleep_;
  std::condition_variable wake_;
  std::atomic<int> seats_{0}, finished_{0};
  int workers_ = 0;
  Task task_ = nullptr;
  void* context_ = nullptr;
};

// Never freed, since its threads never end. A fork has none of them and starts afresh.
Pool* pool = new Pool;
const int fork_handler = pthread_atfork(nullptr, nullptr, [] { pool = new Pool; });

int usable_cores() {
#ifdef __linux__
  cpu_set_t cores;
  if (sched_getaffinity(0, sizeof cores, &cores) == 0) return CPU_COUNT(&cores);
#endif
  return std::max(1u, std::thread::hardware_concurrency());
}

}  // namespace

int default_thread_count() {
  if (const OpenMP* openmp = loaded_openmp()) return openmp->max_threads();
  static const int count = [] {
    const char* asked = std::getenv("OMP_NUM_THREADS");
    return asked && std::atoi(asked) > 0 ? std::atoi(asked) : usable_cores();
  }();
  return count;
}

void run_on_threads(int count, Task task, void* context) {
  if (count == 1) return task(context, 0);
  const OpenMP* openmp = loaded_openmp();
  if (!openmp) return pool->run(count, task, context);
  struct Call {
    const OpenMP* openmp;
    Task task;
    void* context;
  } call{openmp, task, context};
  const auto enter = [](void* data) {
    const Call& call = *static_cast<Call*>(data);
    call.task(call.context, call.openmp->thread_number());
  };
  openmp->parallel(enter, &call, count, 0);
}

bool run_on_exactly(int count, Task task, void* context) {
  std::promise<bool> decision;
  const std::shared_future<bool> all_started = decision.get_future();
  std::vector<std::thread> threads;
  bool started = true;
  try {
    for (int i = 1; i < count; ++i) {
      threads.emplace_back([=] {
        if (all_started.get()) task(context, i);
      });
    }
  } catch (const std::system_error&) {
    started = false;
  }
  decision.set_value(started);
  if (started) task(context, 0);
  for (std::thread& thread : threads) thread.join();
  return started;
}

}  // namespace naiad
