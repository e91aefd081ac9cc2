#include "openmp.h"

#ifdef __linux__
#include <dlfcn.h>
#include <link.h>
#include <pthread.h>

#include <atomic>
#include <cstring>
#include <fstream>
#include <mutex>
#include <sstream>
#include <string>
#include <vector>

namespace naiad {
namespace {

// The fork may have come before this library was loaded, so only the kernel knows.
bool forked_without_exec() {
  constexpr unsigned long kForkNoExec = 0x40;  // PF_FORKNOEXEC, in the ninth field of stat.
  std::string line, skipped;
  std::getline(std::ifstream("/proc/self/stat"), line);
  std::istringstream fields(line.substr(line.rfind(')') + 1));
  for (int field = 3; field < 9; ++field) fields >> skipped;
  unsigned long flags = 0;
  return !(fields >> flags) || flags & kForkNoExec;
}

std::atomic<bool> forked{forked_without_exec()};
const int fork_handler = pthread_atfork(nullptr, nullptr, [] { forked = true; });

unsigned long long libraries_ever_loaded() {
  unsigned long long count = 0;
  const auto read = [](dl_phdr_info* info, size_t, void* out) {
    *static_cast<unsigned long long*>(out) = info->dlpi_adds;
    return 1;
  };
  dl_iterate_phdr(read, &count);
  return count;
}

std::vector<std::string> library_paths() {
  std::vector<std::string> paths;
  const auto note = [](dl_phdr_info* info, size_t, void* out) {
    static_cast<std::vector<std::string>*>(out)->push_back(info->dlpi_name);
    return 0;
  };
  dl_iterate_phdr(note, &paths);
  return paths;
}

template <typename Function>
bool resolve(void* library, const char* name, Function& function) {
  function = reinterpret_cast<Function>(dlsym(library, name));
  return function != nullptr;
}

// Wheels bring their own copies of libgomp. Looking through PyTorch first finds the one it uses.
const OpenMP* search() {
  const std::vector<std::string> paths = library_paths();
  for (const char* wanted : {"/libtorch_cpu", "/libgomp", "/libiomp5", "/libomp"}) {
    for (const std::string& path : paths) {
      if (path.find(wanted) == std::string::npos) continue;
      void* library = dlopen(path.c_str(), RTLD_LAZY | RTLD_NOLOAD);
      OpenMP found;
      if (library && resolve(library, "GOMP_parallel", found.parallel) &&
          resolve(library, "omp_get_max_threads", found.max_threads) &&
          resolve(library, "omp_get_thread_num", found.thread_number)) {
        return new OpenMP(found);  // Never freed: another thread may hold an earlier answer.
      }
    }
  }
  return nullptr;
}

}  // namespace

const OpenMP* loaded_openmp() {
  if (forked) return nullptr;
  static std::mutex mutex;
  static unsigned long long searched_at = 0;
  static const OpenMP* found = nullptr;
  const unsigned long long loaded = libraries_ever_loaded();
  std::lock_guard lock(mutex);
  if (loaded != searched_at) {
    found = search();
    searched_at = loaded;
  }
  return found;
}

}  // namespace naiad
#else
const naiad::OpenMP* naiad::loaded_openmp() { return nullptr; }
#endif
