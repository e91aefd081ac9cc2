// Each thread has timers of its own that signal it, and starts one when it enters a kernel. So a
// run of launches makes no system call, and every moment in a kernel is equally likely to be
// sampled.
//
// An interrupt can cost 20 microseconds in a virtual machine. A timer of the thread's CPU time
// needs none, as it rides on the scheduler's tick, but that comes only every 1 to 10 ms. Shorter
// intervals take a precise timer, which stops at its first signal outside a kernel to leave idle
// threads alone.
#include "sampler.h"

#include <pthread.h>
#include <signal.h>
#include <sys/syscall.h>
#include <time.h>
#include <ucontext.h>
#include <unistd.h>

#include <cerrno>
#include <stdexcept>
#include <utility>

namespace naiad::profiler {
namespace {

std::atomic<int64_t> sampling_interval{0};

#if defined(__linux__) && (defined(__x86_64__) || defined(__aarch64__))

// SIGPROF is left to other profilers.
int sampling_signal() { return SIGRTMIN + 7; }

constexpr int64_t kSecond = 1000000000, kShortestTick = 1000000;

struct Timer {
  // Of CPU time, and precise.
  timer_t ids[2];
  bool exists = false;
  std::atomic<int64_t> interval{0};  // Zero while both are stopped.
  std::atomic<const Samples*> samples{nullptr};
  std::atomic<const uintptr_t*> top{nullptr};

  ~Timer() {
    if (exists) timer_delete(ids[0]), timer_delete(ids[1]);
  }

  void create() {
    sigevent event{};
    event.sigev_notify = SIGEV_THREAD_ID;
    event.sigev_signo = sampling_signal();
    event.sigev_value.sival_ptr = this;  // A handler may not touch thread-local variables.
    event._sigev_un._tid = syscall(SYS_gettid);
    if (timer_create(CLOCK_THREAD_CPUTIME_ID, &event, &ids[0]) != 0) return;
    exists = timer_create(CLOCK_MONOTONIC, &event, &ids[1]) == 0;
    if (!exists) timer_delete(ids[0]);
  }

  bool is_precise() const { return interval < kShortestTick; }

  void stop() {
    const itimerspec never{};
    if (interval) timer_settime(ids[is_precise()], 0, &never, nullptr);
    interval = 0;
  }

  // A precise one signals at multiples of the interval, whenever it is started.
  void start(int64_t nanoseconds) {
    const auto time_of = [](int64_t time) { return timespec{time / kSecond, time % kSecond}; };
    stop();
    if (!(interval = nanoseconds)) return;
    const int64_t first = is_precise() ? (now() / nanoseconds + 1) * nanoseconds : nanoseconds;
    const itimerspec times{time_of(nanoseconds), time_of(first)};
    timer_settime(ids[is_precise()], is_precise() ? TIMER_ABSTIME : 0, &times, nullptr);
  }
};

thread_local Timer timer;

void on_signal(int, siginfo_t* info, void* interrupted) {
  if (info->si_code != SI_TIMER) return;
  const int error = errno;
  Timer& own = *static_cast<Timer*>(info->si_value.sival_ptr);
  const mcontext_t& machine = static_cast<ucontext_t*>(interrupted)->uc_mcontext;
#ifdef __x86_64__
  const uintptr_t pc = machine.gregs[REG_RIP], link = 0, stack = machine.gregs[REG_RSP];
#else
  const uintptr_t pc = machine.pc, link = machine.regs[30], stack = machine.sp;
#endif
  if (const Samples* samples = own.samples) {
    samples->take(pc, link, reinterpret_cast<const uintptr_t*>(stack), own.top);
  } else if (own.is_precise() || own.interval != sampling_interval) {
    own.stop();
  }
  errno = error;
}

void install() {
  struct sigaction action{};
  action.sa_sigaction = on_signal;
  action.sa_flags = SA_SIGINFO | SA_RESTART;
  sigaction(sampling_signal(), &action, nullptr);
  // A child has no timers.
  [[maybe_unused]] static const int once =
      pthread_atfork(nullptr, nullptr, [] { timer.exists = false, timer.interval = 0; });
}

void enter_kernel(const NaiadWatcher* self, const void* stack) {
  Timer& own = timer;
  if (!own.exists) own.create();
  own.top = static_cast<const uintptr_t*>(stack);
  own.samples = static_cast<const Samples*>(self);
  if (own.exists && own.interval != sampling_interval) own.start(sampling_interval);
}

void leave_kernel(const NaiadWatcher*) { timer.samples = nullptr; }

#else

void install() { throw std::runtime_error("sampling the CPU needs Linux on x86-64 or AArch64"); }
void enter_kernel(const NaiadWatcher*, const void*) {}
void leave_kernel(const NaiadWatcher*) {}

#endif

}  // namespace

void set_sampling_interval(int64_t interval) {
  if (interval) install();
  sampling_interval = interval;
}

bool is_sampling() { return sampling_interval != 0; }

thread_local Samples::Table Samples::kept_;

Samples::Samples(uintptr_t code, uint32_t code_bytes)
    : NaiadWatcher{enter_kernel, leave_kernel},
      code_(code),
      code_bytes_(code_bytes),
      table_(std::exchange(kept_, {})) {
  if (table_.size > code_bytes) return;
  const uint32_t size = code_bytes + 1;
  table_ = {size, std::make_unique<std::atomic<uint32_t>[]>(size),
            std::make_unique<uint32_t[]>(size)};
}

Samples::~Samples() {
  if (used_ == 0) kept_ = std::move(table_);
}

void Samples::take(uintptr_t pc, uintptr_t link, const uintptr_t* stack,
                   const uintptr_t* top) const {
  const auto is_inside = [&](uintptr_t address) { return address - code_ < code_bytes_; };
  // In a function that the kernel has called, such as a block copy, the return address names the
  // line. It is the outermost word that points into the code, since those below it may be stale.
  while (!is_inside(pc) && top > stack) pc = *--top - 1;
  if (!is_inside(pc)) pc = link - 1;
  const uint32_t offset = is_inside(pc) ? pc - code_ : code_bytes_;
  if (table_.counts[offset]++ == 0) table_.used[used_++] = offset;
}

void Samples::deliver(const std::shared_ptr<Site>& site) {
  for (uint32_t i = used_.exchange(0); i-- > 0;) {
    const uint32_t offset = table_.used[i];
    const int64_t place = offset == code_bytes_ ? -1 : int64_t{offset};
    recorder().add_samples(site, place, {}, table_.counts[offset].exchange(0));
  }
}

}  // namespace naiad::profiler
