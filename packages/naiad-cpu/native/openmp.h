// Finds the OpenMP runtime that the process has already loaded, without ever loading one.
#pragma once

namespace naiad {

struct OpenMP {
  void (*parallel)(void (*)(void*), void*, unsigned threads, unsigned flags);
  int (*max_threads)();
  int (*thread_number)();
};

// Null if there is none, or if this process is a fork, in which libgomp would hang.
const OpenMP* loaded_openmp();

}  // namespace naiad
