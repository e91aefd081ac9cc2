// Runs a task on several threads: those of the process's OpenMP runtime, or a pool of our own.
#pragma once

namespace naiad {

// Is called once on each thread. A thread keeps its number between calls, and the caller's is 0.
using Task = void (*)(void* context, int number);

// How many threads a launch should use when the user has not said.
int default_thread_count();

// Runs `task` on at most `count` threads, the caller among them, and waits for all.
void run_on_threads(int count, Task task, void* context);

// The same on exactly `count` threads. Gives false, having run nothing, if they cannot be had.
bool run_on_exactly(int count, Task task, void* context);

// Tells the processor that this thread is waiting for another.
inline void relax() {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  asm volatile("yield");
#endif
}

}  // namespace naiad
